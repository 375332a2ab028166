//! A session with the real server. Client libraries ping and reconnect by themselves and hand each
//! watch its own event, where the test has to fall silent and to see events in their order on the wire.

use super::jute::{Reader, Writer};
use riftsim_sim::Span;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(30);
const PING: i32 = 11;
const CLOSE_SESSION: i32 = -11;
const NOTIFICATION_XID: i32 = -1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Created,
    Deleted,
    DataChanged,
    ChildrenChanged,
}

pub struct Event {
    pub change: Change,
    pub path: String,
}

#[derive(Clone, Default)]
pub struct Credentials {
    pub id: i64,
    password: Vec<u8>,
}

pub struct Client {
    stream: TcpStream,
    pub credentials: Credentials,
    /// As granted; zero if the server refused to resume the session.
    pub timeout: Span,
    /// The watch events that arrived ahead of the latest reply.
    pub events: Vec<Event>,
}

impl Client {
    pub fn open(address: SocketAddr, timeout: Span) -> io::Result<Client> {
        Client::connect(address, Credentials::default(), timeout, PATIENCE)
    }

    pub fn resume(address: SocketAddr, credentials: Credentials, timeout: Span) -> io::Result<Client> {
        Client::connect(address, credentials, timeout, PATIENCE)
    }

    /// A server that is still starting can accept a connection and never answer it.
    pub fn is_serving(address: SocketAddr) -> bool {
        Client::connect(address, Credentials::default(), Span::secs(10), Duration::from_secs(1)).is_ok()
    }

    fn connect(
        address: SocketAddr,
        credentials: Credentials,
        timeout: Span,
        patience: Duration,
    ) -> io::Result<Client> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(patience))?;
        let (protocol_version, last_zxid_seen) = (0, 0);
        let hello = Writer::default()
            .int(protocol_version)
            .long(last_zxid_seen)
            .int(timeout.as_millis() as i32)
            .long(credentials.id)
            .buffer(&credentials.password);
        let mut client = Client { stream, credentials, timeout, events: Vec::new() };
        client.send(hello)?;
        let mut welcome = client.receive()?;
        let _protocol_version = welcome.int();
        client.timeout = Span::millis(welcome.int() as u64);
        client.credentials = Credentials { id: welcome.long(), password: welcome.buffer() };
        Ok(client)
    }

    /// Returns the reply's body, or its error code.
    pub fn call(&mut self, opcode: i32, body: Writer) -> Result<Reader, i32> {
        // With one request at a time, they can all have the same id.
        self.send(Writer::default().int(1).int(opcode).raw(&body.0)).expect("the server is listening");
        loop {
            let mut reply = self.receive().expect("the server replies");
            let (xid, _zxid, error) = (reply.int(), reply.long(), reply.int());
            if xid != NOTIFICATION_XID {
                return if error == 0 { Ok(reply) } else { Err(error) };
            }
            let change = match reply.int() {
                1 => Change::Created,
                2 => Change::Deleted,
                3 => Change::DataChanged,
                4 => Change::ChildrenChanged,
                other => panic!("an event of type {other}"),
            };
            let _connection_state = reply.int();
            self.events.push(Event { change, path: reply.string() });
        }
    }

    /// Collects the events of every change so far, as the reply to a ping queues behind them.
    pub fn catch_up(&mut self) {
        self.call(PING, Writer::default()).expect("a ping succeeds");
    }

    pub fn close(&mut self) {
        self.call(CLOSE_SESSION, Writer::default()).expect("an open session closes");
    }

    /// Reconnects with a short timeout, and says nothing until the server hangs up.
    pub fn fall_silent(&self, address: SocketAddr, timeout: Span) {
        // A stalled server may hang up even before it has answered.
        let ending = Client::resume(address, self.credentials.clone(), timeout).and_then(|mut client| {
            assert_eq!(client.timeout, timeout, "the session resumes");
            client.receive().map(drop)
        });
        assert_eq!(
            ending.map_err(|error| error.kind()),
            Err(ErrorKind::UnexpectedEof),
            "the session expires"
        );
    }

    fn send(&mut self, frame: Writer) -> io::Result<()> {
        self.stream.write_all(&Writer::default().buffer(frame.0).0)
    }

    fn receive(&mut self) -> io::Result<Reader> {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.stream.read_exact(&mut frame)?;
        Ok(Reader::new(frame))
    }
}
