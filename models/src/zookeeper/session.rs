//! A node's ZooKeeper client.
//!
//! Like Solr's, it repeats a request whose answer was lost with the connection, so a write can
//! collide with its own success. After an expiry it opens a new session by itself.

use super::protocol::{Folder, Name, Packet, Path, Request, Response, SessionId, Watch, Write};
use crate::Ctx;
use crate::catalog::SESSION_EXPIRED;
use crate::wire::{Continuation, Ticket, Timer, ZOOKEEPER};
use riftsim_sim::{Connection, NodeId, ShardId, Span, SpanRange, Time};
use std::collections::VecDeque;

const RECONNECT_PAUSE: SpanRange = SpanRange::new(Span::millis(100), Span::secs(1));

/// Who gets a response.
#[derive(Clone, Copy, Debug)]
pub enum Awaiter {
    Nobody,
    /// Whoever keeps a copy of this znode or of its children.
    Cache(Folder),
    Queue(Folder, Ticket),
    LiveNode(Ticket),
    Overseer(Ticket, Option<Name>),
    /// The terms, read in order to remove this node's replica of the shard.
    Retirement(ShardId, NodeId),
    Replica(Continuation),
}

pub enum SessionEvent {
    /// A new session, with no watches or ephemerals.
    Opened,
    /// Requests in progress will never be answered.
    Expired,
    Response(Awaiter, Response),
    Fired(Watch),
}

#[derive(Clone, Copy)]
enum Link {
    Pausing,
    Greeting(Connection),
    Connected(Connection),
}

#[derive(Clone)]
pub struct Session {
    server: NodeId,
    timeout: Span,
    id: Option<SessionId>,
    link: Link,
    ticket: Ticket,
    last_heard: Time,
    disconnected_at: Time,
    watches_seen: u64,
    unanswered: VecDeque<(Request, Awaiter)>,
}

impl Session {
    pub fn open(server: NodeId, timeout: Span, ctx: &mut Ctx) -> Session {
        let mut session = Session {
            server,
            timeout,
            id: None,
            link: Link::Pausing,
            ticket: Ticket::default(),
            last_heard: ctx.now(),
            disconnected_at: ctx.now(),
            watches_seen: 0,
            unanswered: VecDeque::new(),
        };
        session.connect(ctx);
        session
    }

    /// The name of this node's children in folders, before any sequence number.
    pub fn own_name(&self, ctx: &Ctx) -> Name {
        Name { sequence: 0, node: ctx.node(), session: self.id.unwrap_or_default() }
    }

    /// Solr stops taking updates once its session has expired or very likely has.
    #[inline]
    pub fn is_likely_expired(&self, now: Time) -> bool {
        !matches!(self.link, Link::Connected(_))
            && (self.id.is_none() || now - self.disconnected_at > self.timeout * 9 / 10)
    }

    pub fn is_connected(&self) -> bool {
        matches!(self.link, Link::Connected(_))
    }

    pub fn get(&mut self, path: Path, watch: bool, awaiter: Awaiter, ctx: &mut Ctx) {
        self.request(Request::Get { path, watch }, awaiter, ctx);
    }

    pub fn list(&mut self, folder: Folder, watch: bool, awaiter: Awaiter, ctx: &mut Ctx) {
        self.request(Request::List { folder, watch }, awaiter, ctx);
    }

    pub fn write(&mut self, writes: Vec<Write>, awaiter: Awaiter, ctx: &mut Ctx) {
        self.request(Request::Multi(writes), awaiter, ctx);
    }

    /// With no session, the request is dropped: whoever made it starts again on `Opened`.
    fn request(&mut self, request: Request, awaiter: Awaiter, ctx: &mut Ctx) {
        if self.id.is_some() {
            self.send(Packet::Request(request.clone()), ctx);
            self.unanswered.push_back((request, awaiter));
        }
    }

    pub fn close(&mut self, ctx: &mut Ctx) {
        self.send(Packet::Goodbye, ctx);
    }

    fn send(&self, packet: Packet, ctx: &mut Ctx) {
        if let Link::Connected(connection) = self.link {
            ctx.send_on(connection, Box::new(packet));
        }
    }

    pub fn on_timer(&mut self, ticket: Ticket, ctx: &mut Ctx) {
        if ticket != self.ticket {
            return;
        }
        let patience = self.last_heard + self.timeout * 2 / 3 - ctx.now();
        match self.link {
            Link::Pausing => self.connect(ctx),
            _ if patience == Span::ZERO => self.disconnect(ctx),
            _ => {
                self.send(Packet::Ping { watches_seen: self.watches_seen }, ctx);
                ctx.after(patience.min(self.timeout / 3), Timer::Session(ticket));
            }
        }
    }

    pub fn on_packet(
        &mut self,
        connection: Connection,
        packet: Option<Packet>,
        ctx: &mut Ctx,
    ) -> Option<SessionEvent> {
        if !matches!(self.link, Link::Greeting(current) | Link::Connected(current) if current == connection) {
            return None;
        }
        self.last_heard = ctx.now();
        match packet {
            None => self.disconnect(ctx),
            Some(Packet::Pong) => {}
            Some(Packet::Welcome(id)) => {
                self.link = Link::Connected(connection);
                self.unanswered
                    .iter()
                    .for_each(|(request, _)| self.send(Packet::Request(request.clone()), ctx));
                let is_new = self.id.replace(id).is_none();
                ctx.note(ZOOKEEPER, || {
                    format!("{} session {}", if is_new { "opens" } else { "resumes" }, id.0)
                });
                return is_new.then_some(SessionEvent::Opened);
            }
            Some(Packet::Expired) => {
                ctx.announce(ZOOKEEPER, SESSION_EXPIRED, || "learnt on reconnecting".to_owned());
                (self.id, self.watches_seen) = (None, 0);
                self.unanswered.clear();
                self.disconnect(ctx);
                return Some(SessionEvent::Expired);
            }
            Some(Packet::Response(response)) => {
                let (_, awaiter) = self.unanswered.pop_front().expect("responses follow requests in order");
                return Some(SessionEvent::Response(awaiter, response));
            }
            Some(Packet::Fired(watch)) => {
                self.watches_seen += 1;
                return Some(SessionEvent::Fired(watch));
            }
            Some(other) => unreachable!("the server sent {other:?}"),
        }
        None
    }

    fn connect(&mut self, ctx: &mut Ctx) {
        let connection = ctx.connect(self.server);
        let hello =
            Packet::Hello { session: self.id, timeout: self.timeout, watches_seen: self.watches_seen };
        ctx.send_on(connection, Box::new(hello));
        (self.link, self.last_heard) = (Link::Greeting(connection), ctx.now());
        ctx.after(self.timeout / 3, Timer::Session(self.ticket.renew()));
    }

    fn disconnect(&mut self, ctx: &mut Ctx) {
        if self.is_connected() {
            self.disconnected_at = ctx.now();
            ctx.note(ZOOKEEPER, || "loses its connection to ZooKeeper".to_owned());
        }
        if let Link::Greeting(connection) | Link::Connected(connection) =
            std::mem::replace(&mut self.link, Link::Pausing)
        {
            ctx.close(connection);
        }
        let pause = ctx.random().span(RECONNECT_PAUSE);
        ctx.after(pause, Timer::Session(self.ticket.renew()));
    }
}
