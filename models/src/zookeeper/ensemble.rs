//! What the ensemble decides: sessions, watches and the tree. It knows nothing of the network.

use super::protocol::{Error, Receipt, Request, Response, SessionId, Watch, Write};
use super::tree::Tree;
use riftsim_sim::{Span, Time};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

#[derive(Clone, Default)]
struct SessionRecord {
    timeout: Span,
    last_heard: Time,
    /// Notifications that the client has not confirmed, and how many came before them.
    unconfirmed: VecDeque<Watch>,
    confirmed: u64,
}

/// The watches that a change fired, in order, each with the session to tell.
pub(super) type Notifications = Vec<(SessionId, Watch)>;

/// What survives a restart. Watches stand in for the client's setting them again.
#[derive(Clone, Default)]
pub struct Ensemble {
    tree: Tree,
    sessions: BTreeMap<SessionId, SessionRecord>,
    watches: BTreeMap<Watch, BTreeSet<SessionId>>,
}

impl Ensemble {
    /// Gives every session a full timeout to reconnect, and returns those timeouts.
    pub(super) fn restart(&mut self, now: Time) -> Vec<(SessionId, Span)> {
        self.sessions.values_mut().for_each(|session| session.last_heard = now);
        self.sessions.iter().map(|(&id, session)| (id, session.timeout)).collect()
    }

    pub(super) fn open(&mut self, id: SessionId, timeout: Span, now: Time) {
        self.sessions.insert(id, SessionRecord { timeout, last_heard: now, ..SessionRecord::default() });
    }

    /// Returns whether the session is still open. Each connection negotiates the timeout afresh.
    pub(super) fn resume(&mut self, id: SessionId, timeout: Span, now: Time) -> bool {
        let Some(session) = self.sessions.get_mut(&id) else { return false };
        (session.timeout, session.last_heard) = (timeout, now);
        true
    }

    pub(super) fn hear_from(&mut self, id: SessionId, now: Time) {
        self.open_session(id).last_heard = now;
    }

    /// Forgets the notifications that the client has seen.
    pub(super) fn confirm(&mut self, id: SessionId, seen: u64) {
        let session = self.open_session(id);
        session.unconfirmed.drain(..seen.saturating_sub(session.confirmed) as usize);
        session.confirmed = session.confirmed.max(seen);
    }

    pub(super) fn unconfirmed(&self, id: SessionId) -> impl Iterator<Item = Watch> {
        self.sessions[&id].unconfirmed.iter().copied()
    }

    pub(super) fn timeout(&self, id: SessionId) -> Span {
        self.sessions[&id].timeout
    }

    /// An open session expires on the first tick after its timeout.
    pub(super) fn deadline(&self, id: SessionId, tick_time: Span) -> Option<Time> {
        let session = self.sessions.get(&id)?;
        let timed_out = (session.last_heard + session.timeout - Time::default()).as_micros();
        Some(Time::default() + Span::micros(timed_out.next_multiple_of(tick_time.as_micros())))
    }

    /// Closes or expires a session, and deletes its ephemeral znodes.
    pub(super) fn end(&mut self, id: SessionId) -> Notifications {
        self.sessions.remove(&id);
        let (result, notifications) = self.write(id, self.tree.cleanup(id));
        result.expect("the session's ephemerals exist");
        notifications
    }

    pub(super) fn serve(&mut self, id: SessionId, request: Request) -> (Response, Notifications) {
        let (response, watch) = match request {
            Request::Get { path, watch } => {
                (Response::Found(self.tree.get(path)), watch.then_some(Watch::Znode(path)))
            }
            Request::List { folder, watch } => {
                (Response::Children(self.tree.list(folder)), watch.then_some(Watch::Children(folder)))
            }
            Request::Multi(writes) => {
                let (result, notifications) = self.write(id, writes);
                return (Response::Written(result), notifications);
            }
        };
        if let Some(watch) = watch {
            self.watches.entry(watch).or_default().insert(id);
        }
        (response, Notifications::new())
    }

    fn write(&mut self, id: SessionId, writes: Vec<Write>) -> (Result<Receipt, Error>, Notifications) {
        let (mut tripped, mut notifications) = (Vec::new(), Notifications::new());
        let result = self.tree.apply(writes, id, &mut tripped);
        for watch in tripped {
            for watcher in self.watches.remove(&watch).unwrap_or_default() {
                let Some(session) = self.sessions.get_mut(&watcher) else { continue };
                session.unconfirmed.push_back(watch);
                notifications.push((watcher, watch));
            }
        }
        (result, notifications)
    }

    #[cfg(test)]
    pub(super) fn tree(&self) -> &Tree {
        &self.tree
    }

    fn open_session(&mut self, id: SessionId) -> &mut SessionRecord {
        self.sessions.get_mut(&id).expect("a connection's session is open")
    }
}
