//! The ensemble as one simulated node: its connections and its timers.

use super::ZooKeeperRules;
use super::ensemble::{Ensemble, Notifications};
use super::protocol::{Packet, SessionId};
use crate::Ctx;
use crate::wire::{Timer, ZOOKEEPER};
use riftsim_sim::{Connection, Span};
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct Server {
    ensemble: Ensemble,
    rules: ZooKeeperRules,
    last_session: SessionId,
    sessions_by_connection: BTreeMap<Connection, SessionId>,
    connections_by_session: BTreeMap<SessionId, Connection>,
}

fn send(connection: Connection, packet: Packet, ctx: &mut Ctx) {
    ctx.send_on(connection, Box::new(packet));
}

impl Server {
    pub fn boot(mut ensemble: Ensemble, rules: ZooKeeperRules, ctx: &mut Ctx) -> Server {
        for (id, timeout) in ensemble.restart(ctx.now()) {
            ctx.after(timeout, Timer::SessionCheck(id));
        }
        Server {
            ensemble,
            rules,
            last_session: SessionId(u64::from(ctx.incarnation()) << 32),
            sessions_by_connection: BTreeMap::new(),
            connections_by_session: BTreeMap::new(),
        }
    }

    pub fn into_disk(self) -> Ensemble {
        self.ensemble
    }

    pub fn on_packet(&mut self, connection: Connection, packet: Option<Packet>, ctx: &mut Ctx) {
        if let Some(Packet::Hello { session, timeout, watches_seen }) = packet {
            return self.greet(connection, session, timeout, watches_seen, ctx);
        }
        let Some(&id) = self.sessions_by_connection.get(&connection) else { return };
        let Some(packet) = packet else {
            self.detach(id);
            return;
        };
        self.ensemble.hear_from(id, ctx.now());
        match packet {
            Packet::Ping { watches_seen } => {
                self.ensemble.confirm(id, watches_seen);
                send(connection, Packet::Pong, ctx);
            }
            Packet::Request(request) => {
                // Notifications go out first, so a client hears of a change before it can read it.
                let (response, notifications) = self.ensemble.serve(id, request);
                self.notify(notifications, ctx);
                send(connection, Packet::Response(response), ctx);
            }
            Packet::Goodbye => self.end_session(id, ctx),
            other => unreachable!("a client sent {other:?}"),
        }
    }

    pub fn check_session(&mut self, id: SessionId, ctx: &mut Ctx) {
        let Some(deadline) = self.ensemble.deadline(id, self.rules.tick_time) else { return };
        if ctx.now() < deadline {
            return ctx.after(deadline - ctx.now(), Timer::SessionCheck(id));
        }
        ctx.note(ZOOKEEPER, || {
            format!("expires session {} after {} of silence", id.0, self.ensemble.timeout(id))
        });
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
            self.ensemble.open(self.last_session, timeout, ctx.now());
            ctx.after(timeout, Timer::SessionCheck(self.last_session));
            self.last_session
        });
        if !self.ensemble.resume(id, timeout, ctx.now()) {
            send(connection, Packet::Expired, ctx);
            return ctx.close(connection);
        }
        if let Some(previous) = self.detach(id) {
            ctx.close(previous);
        }
        self.sessions_by_connection.insert(connection, id);
        self.connections_by_session.insert(id, connection);
        send(connection, Packet::Welcome(id), ctx);
        self.ensemble.confirm(id, watches_seen);
        self.ensemble.unconfirmed(id).for_each(|watch| send(connection, Packet::Fired(watch), ctx));
    }

    fn end_session(&mut self, id: SessionId, ctx: &mut Ctx) {
        if let Some(connection) = self.detach(id) {
            ctx.close(connection);
        }
        let notifications = self.ensemble.end(id);
        self.notify(notifications, ctx);
    }

    /// Forgets the session's connection, and returns it.
    fn detach(&mut self, id: SessionId) -> Option<Connection> {
        let connection = self.connections_by_session.remove(&id)?;
        self.sessions_by_connection.remove(&connection);
        Some(connection)
    }

    /// A session with no connection hears when it resumes.
    fn notify(&self, notifications: Notifications, ctx: &mut Ctx) {
        for (id, watch) in notifications {
            if let Some(&connection) = self.connections_by_session.get(&id) {
                send(connection, Packet::Fired(watch), ctx);
            }
        }
    }
}
