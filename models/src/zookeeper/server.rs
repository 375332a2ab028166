//! The ensemble, as one node: sessions, watches and the tree.

use super::ZooKeeperRules;
use super::protocol::{Error, Packet, Receipt, Request, Response, SessionId, Watch, Write};
use super::tree::Tree;
use crate::Ctx;
use crate::wire::{Timer, ZOOKEEPER};
use riftsim_sim::{Connection, Span, Time};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

#[derive(Clone)]
struct SessionRecord {
    timeout: Span,
    last_heard: Time,
    connection: Option<Connection>,
    /// Notifications that the client has not confirmed, and how many came before them.
    unconfirmed: VecDeque<Watch>,
    confirmed: u64,
}

impl SessionRecord {
    fn confirm(&mut self, seen: u64) {
        self.unconfirmed.drain(..seen.saturating_sub(self.confirmed) as usize);
        self.confirmed = self.confirmed.max(seen);
    }
}

/// What survives a restart. Watches stand in for the client's setting them again.
#[derive(Clone, Default)]
pub struct Ensemble {
    tree: Tree,
    sessions: BTreeMap<SessionId, SessionRecord>,
    watches: BTreeMap<Watch, BTreeSet<SessionId>>,
}

#[derive(Clone)]
pub struct Server {
    ensemble: Ensemble,
    rules: ZooKeeperRules,
    last_session: SessionId,
    sessions_by_connection: BTreeMap<Connection, SessionId>,
}

fn send(connection: Connection, packet: Packet, ctx: &mut Ctx) {
    ctx.send_on(connection, Box::new(packet));
}

impl Server {
    /// Every session gets a full timeout to reconnect.
    pub fn boot(mut ensemble: Ensemble, rules: ZooKeeperRules, ctx: &mut Ctx) -> Server {
        for (&id, session) in &mut ensemble.sessions {
            (session.last_heard, session.connection) = (ctx.now(), None);
            ctx.after(session.timeout, Timer::SessionCheck(id));
        }
        let last_session = SessionId(u64::from(ctx.incarnation()) << 32);
        Server { ensemble, rules, last_session, sessions_by_connection: BTreeMap::new() }
    }

    pub fn into_disk(self) -> Ensemble {
        self.ensemble
    }

    pub fn on_packet(&mut self, connection: Connection, packet: Option<Packet>, ctx: &mut Ctx) {
        if let Some(Packet::Hello { session, timeout, watches_seen }) = packet {
            return self.greet(connection, session, timeout, watches_seen, ctx);
        }
        let Some(&id) = self.sessions_by_connection.get(&connection) else { return };
        let session = self.ensemble.sessions.get_mut(&id).expect("a connection's session is open");
        let Some(packet) = packet else {
            session.connection = None;
            self.sessions_by_connection.remove(&connection);
            return;
        };
        session.last_heard = ctx.now();
        match packet {
            Packet::Ping { watches_seen } => {
                session.confirm(watches_seen);
                send(connection, Packet::Pong, ctx);
            }
            Packet::Request(request) => {
                let response = self.serve(id, request, ctx);
                send(connection, Packet::Response(response), ctx);
            }
            Packet::Goodbye => self.end_session(id, ctx),
            other => unreachable!("a client sent {other:?}"),
        }
    }

    /// Sessions expire on the first tick after their timeout.
    pub fn check_session(&mut self, id: SessionId, ctx: &mut Ctx) {
        let Some(session) = self.ensemble.sessions.get(&id) else { return };
        let deadline = (session.last_heard + session.timeout - Time::default()).as_micros();
        let deadline =
            Time::default() + Span::micros(deadline.next_multiple_of(self.rules.tick_time.as_micros()));
        if ctx.now() < deadline {
            return ctx.after(deadline - ctx.now(), Timer::SessionCheck(id));
        }
        ctx.note(ZOOKEEPER, || format!("expires session {} after {} of silence", id.0, session.timeout));
        self.end_session(id, ctx);
    }

    fn greet(
        &mut self,
        connection: Connection,
        id: Option<SessionId>,
        timeout: Span,
        watches_seen: u64,
        ctx: &mut Ctx,
    ) {
        let id = id.unwrap_or_else(|| {
            self.last_session.0 += 1;
            let record = SessionRecord {
                timeout,
                last_heard: ctx.now(),
                connection: None,
                unconfirmed: VecDeque::new(),
                confirmed: 0,
            };
            self.ensemble.sessions.insert(self.last_session, record);
            ctx.after(timeout, Timer::SessionCheck(self.last_session));
            self.last_session
        });
        let Some(session) = self.ensemble.sessions.get_mut(&id) else {
            send(connection, Packet::Expired, ctx);
            return ctx.close(connection);
        };
        session.last_heard = ctx.now();
        if let Some(previous) = session.connection.replace(connection) {
            self.sessions_by_connection.remove(&previous);
            ctx.close(previous);
        }
        self.sessions_by_connection.insert(connection, id);
        send(connection, Packet::Welcome(id), ctx);
        session.confirm(watches_seen);
        session.unconfirmed.iter().for_each(|&watch| send(connection, Packet::Fired(watch), ctx));
    }

    fn end_session(&mut self, id: SessionId, ctx: &mut Ctx) {
        if let Some(connection) = self.ensemble.sessions.remove(&id).and_then(|session| session.connection) {
            self.sessions_by_connection.remove(&connection);
            ctx.close(connection);
        }
        self.write(id, self.ensemble.tree.cleanup(id), ctx).expect("the session's ephemerals exist");
    }

    fn serve(&mut self, id: SessionId, request: Request, ctx: &mut Ctx) -> Response {
        let (response, watch) = match request {
            Request::Get { path, watch } => {
                (Response::Found(self.ensemble.tree.get(path)), watch.then_some(Watch::Znode(path)))
            }
            Request::List { folder, watch } => (
                Response::Children(self.ensemble.tree.list(folder)),
                watch.then_some(Watch::Children(folder)),
            ),
            Request::Multi(writes) => (Response::Written(self.write(id, writes, ctx)), None),
        };
        if let Some(watch) = watch {
            self.ensemble.watches.entry(watch).or_default().insert(id);
        }
        response
    }

    /// Notifications go out first, so a client hears of a change before it can read it.
    fn write(&mut self, id: SessionId, writes: Vec<Write>, ctx: &mut Ctx) -> Result<Receipt, Error> {
        let mut tripped = Vec::new();
        let result = self.ensemble.tree.apply(writes, id, &mut tripped);
        for watch in tripped {
            for watcher in self.ensemble.watches.remove(&watch).unwrap_or_default() {
                let Some(session) = self.ensemble.sessions.get_mut(&watcher) else { continue };
                session.unconfirmed.push_back(watch);
                session.connection.inspect(|&connection| send(connection, Packet::Fired(watch), ctx));
            }
        }
        result
    }
}
