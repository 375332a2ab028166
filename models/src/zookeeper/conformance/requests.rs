//! The model's requests, put to the real server.

use super::client::Client;
use super::jute::{Reader, Writer};
use super::layout::{Layout, contents, sort_children};
use crate::zookeeper::protocol::{Error, Request};
use crate::zookeeper::{Data, Name, Write};

const CREATE: i32 = 1;
const DELETE: i32 = 2;
const EXISTS: i32 = 3;
const GET_DATA: i32 = 4;
const SET_DATA: i32 = 5;
const GET_CHILDREN: i32 = 8;
const CHECK: i32 = 13;
const MULTI: i32 = 14;
const ANY_VERSION: i32 = -1;
const ALL_PERMISSIONS: i32 = 31;

/// A response in the real server's terms.
#[derive(Debug, PartialEq)]
pub enum Outcome {
    Missing,
    Found { contents: String, version: u32, owner: Option<i64> },
    Children(Vec<String>),
    Written { created: Option<String>, version: Option<u32> },
    Refused(Error),
}

pub fn create_persistent(client: &mut Client, path: &str) {
    client.call(CREATE, creation(path, &Data::Empty, 0)).expect("the path is new");
}

pub fn perform(client: &mut Client, layout: &Layout, request: &Request) -> Outcome {
    match *request {
        Request::Get { path, watch } => get(client, &layout.path(path), watch),
        Request::List { folder, watch } => list(client, &layout.folder(folder), watch),
        Request::Multi(ref writes) => write(client, layout, writes).unwrap_or_else(Outcome::Refused),
    }
}

/// The model's `Get` also watches a missing znode, which takes `exists`.
fn get(client: &mut Client, path: &str, watch: bool) -> Outcome {
    let body = || Writer::default().buffer(path).bool(watch);
    match client.call(GET_DATA, body()) {
        Ok(mut reply) => {
            let contents = reply.string();
            let Stat { version, owner } = read_stat(&mut reply);
            Outcome::Found { contents, version, owner }
        }
        Err(code) => {
            assert_eq!(error(code), Error::NoNode);
            assert_eq!(client.call(EXISTS, body()).err(), Some(code));
            Outcome::Missing
        }
    }
}

fn list(client: &mut Client, path: &str, watch: bool) -> Outcome {
    let body = Writer::default().buffer(path).bool(watch);
    let mut reply = client.call(GET_CHILDREN, body).expect("folders exist");
    let mut names: Vec<String> = (0..reply.int()).map(|_| reply.string()).collect();
    sort_children(&mut names);
    Outcome::Children(names)
}

/// A lone write goes as the plain operation that a real client would use. Checks exist only in multis.
fn write(client: &mut Client, layout: &Layout, writes: &[Write]) -> Result<Outcome, Error> {
    let mut operations: Vec<_> = writes.iter().map(|write| encode(layout, write)).collect();
    let (mut created, mut version) = (None, None);
    let mut read_result = |opcode, reply: &mut Reader| match opcode {
        CREATE => created = reply.string().rsplit('/').next().map(str::to_owned),
        SET_DATA => version = Some(read_stat(reply).version),
        _ => {}
    };
    if matches!(operations[..], [(opcode, _)] if opcode != CHECK) {
        let (opcode, body) = operations.remove(0);
        read_result(opcode, &mut client.call(opcode, body).map_err(error)?);
    } else {
        let header = |multi: Writer, opcode, is_end| multi.int(opcode).bool(is_end).int(-1);
        let multi = operations
            .iter()
            .fold(Writer::default(), |multi, (opcode, body)| header(multi, *opcode, false).raw(&body.0));
        let mut reply = client.call(MULTI, header(multi, -1, true)).map_err(error)?;
        for _ in writes {
            match (reply.int(), reply.bool(), reply.int()) {
                // In a failed multi, the operations before the culprit report error 0.
                (-1, _, 0) => drop(reply.int()),
                (-1, _, code) => return Err(error(code)),
                (opcode, ..) => read_result(opcode, &mut reply),
            }
        }
    }
    Ok(Outcome::Written { created, version })
}

fn encode(layout: &Layout, write: &Write) -> (i32, Writer) {
    let at = |path: String| Writer::default().buffer(path);
    match *write {
        Write::Create { folder, name, ref data, is_ephemeral, is_sequential } => {
            let name = if is_sequential { Name { sequence: 0, ..name } } else { name };
            let flags = i32::from(is_ephemeral) | i32::from(is_sequential) << 1;
            (CREATE, creation(&layout.child(folder, name), data, flags))
        }
        Write::Delete(folder, name) => (DELETE, at(layout.child(folder, name)).int(ANY_VERSION)),
        Write::Set(folder, ref data, expected) => {
            let expected = expected.map_or(ANY_VERSION, |version| version.0 as i32);
            (SET_DATA, at(layout.folder(folder)).buffer(contents(data)).int(expected))
        }
        Write::CheckExists(folder, name) => (CHECK, at(layout.child(folder, name)).int(ANY_VERSION)),
        Write::CheckVersion(folder, version) => (CHECK, at(layout.folder(folder)).int(version.0 as i32)),
    }
}

fn creation(path: &str, data: &Data, flags: i32) -> Writer {
    let open_to_all = Writer::default().int(1).int(ALL_PERMISSIONS).buffer("world").buffer("anyone");
    Writer::default().buffer(path).buffer(contents(data)).raw(&open_to_all.0).int(flags)
}

struct Stat {
    version: u32,
    owner: Option<i64>,
}

fn read_stat(reply: &mut Reader) -> Stat {
    let _zxids_and_times = [reply.long(), reply.long(), reply.long(), reply.long()];
    let (version, _child_version, _acl_version) = (reply.int(), reply.int(), reply.int());
    let (owner, _length, _children, _child_zxid) = (reply.long(), reply.int(), reply.int(), reply.long());
    Stat { version: version as u32, owner: (owner != 0).then_some(owner) }
}

fn error(code: i32) -> Error {
    match code {
        -101 => Error::NoNode,
        -103 => Error::BadVersion,
        -110 => Error::NodeExists,
        other => panic!("error {other}, which the model does not have"),
    }
}
