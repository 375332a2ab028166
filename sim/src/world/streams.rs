//! Ordered connections. Each direction is a queue, and only its head is ever in flight.

use super::kernel::{Event, Kernel};
use super::network::{CutMode, ORPHAN_RETRIES, Route, retransmit_delay};
use super::trace::{Cause, Record, RecordKind};
use super::{Input, World};
use crate::model::{Model, Node, Traced};
use crate::time::Time;
use crate::topology::NodeId;
use std::collections::{BTreeMap, VecDeque};

/// TCP gives up on a silent peer after about a quarter of an hour.
const RETRIES_MAX: u8 = 15;

/// One end of an ordered connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Connection {
    id: u32,
    is_acceptor: bool,
}

impl Connection {
    fn other_end(self) -> Connection {
        Connection { is_acceptor: !self.is_acceptor, ..self }
    }

    fn side(self) -> usize {
        self.is_acceptor.into()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum EndState {
    Unaware,
    Open,
    Closed,
}

#[derive(Clone)]
struct End<M> {
    node: NodeId,
    state: EndState,
    /// `None` closes the connection.
    outgoing: VecDeque<(Time, Cause, Option<M>)>,
    retries: u8,
    /// Of the process that last wrote to it.
    incarnation: u32,
}

#[derive(Clone)]
pub(super) struct Streams<M> {
    ends: BTreeMap<u32, [End<M>; 2]>,
    opened: u32,
}

impl<M> Streams<M> {
    pub fn new() -> Self {
        Streams { ends: BTreeMap::new(), opened: 0 }
    }

    pub fn open(&mut self, opener: NodeId, acceptor: NodeId) -> Connection {
        let end = |node, state| End { node, state, outgoing: VecDeque::new(), retries: 0, incarnation: 0 };
        self.opened += 1;
        self.ends.insert(self.opened, [end(opener, EndState::Open), end(acceptor, EndState::Unaware)]);
        Connection { id: self.opened, is_acceptor: false }
    }

    pub fn held_by(&self, node: NodeId) -> Vec<Connection> {
        let all = self.ends.iter().flat_map(|(&id, ends)| {
            ends.iter()
                .zip([false, true])
                .map(move |(end, is_acceptor)| (end, Connection { id, is_acceptor }))
        });
        all.filter(|(end, _)| end.node == node && end.state == EndState::Open).map(|held| held.1).collect()
    }
}

fn route<M>(ends: &[End<M>; 2]) -> Route {
    Route { opener: ends[0].node, acceptor: ends[1].node }
}

impl<N: Node> Kernel<N> {
    pub fn write_stream(&mut self, sender: Connection, message: Option<N::Message>) {
        let Some(ends) = self.streams.ends.get(&sender.id) else { return };
        if ends[sender.side()].state != EndState::Open {
            return;
        }
        let due = self.arrival(ends[sender.side()].node, ends[sender.other_end().side()].node, route(ends));
        let end = &mut self.streams.ends.get_mut(&sender.id).expect("found above")[sender.side()];
        end.incarnation = self.hosts[end.node.index()].incarnation;
        if message.is_none() {
            end.state = EndState::Closed;
        }
        end.outgoing.push_back((due, self.cause, message));
        if end.outgoing.len() == 1 {
            self.queue.push(due, Event::Stream(sender));
        }
    }
}

impl<M: Model> World<M> {
    pub(super) fn pump_stream(&mut self, sender: Connection) {
        let kernel = &mut self.kernel;
        let Some(ends) = kernel.streams.ends.get_mut(&sender.id) else { return };
        let route = route(ends);
        let [out, into] =
            ends.get_disjoint_mut([sender.side(), sender.other_end().side()]).expect("two ends");
        let (from, to, cause) = (out.node, into.node, out.outgoing[0].1);
        let host = &mut kernel.hosts[from.index()];
        // As with calls, what was held up dies with the process that sent it.
        if out.retries > 0 && out.incarnation != host.incarnation {
            return self.give_up(sender, cause);
        }

        if let Some((fault, mode)) = kernel.network.obstacle(route, &mut host.network_random) {
            let patience = if out.state == EndState::Open { RETRIES_MAX } else { ORPHAN_RETRIES };
            let retries = out.retries;
            out.retries += 1;
            if retries == 0 || mode == CutMode::Reject {
                kernel.begin(cause, || {
                    let text = format!("the connection to {to} is blocked");
                    Record::new(RecordKind::Failure, Some(from), "network", text).for_fault(Some(fault))
                });
            }
            if mode == CutMode::Drop && retries < patience {
                return kernel.schedule(retransmit_delay(retries), Event::Stream(sender));
            }
            return self.give_up(sender, cause);
        }
        if into.state == EndState::Closed && !into.outgoing.is_empty() {
            // Its last words are still on their way, and a reset now would overtake them.
            return out.outgoing.clear();
        }
        if into.state == EndState::Closed || !self.machines[to.index()].is_up() {
            return self.give_up(sender, cause);
        }

        let (_, _, message) = out.outgoing.pop_front().expect("only a waiting message is scheduled");
        let was_open = std::mem::replace(&mut into.state, EndState::Open) == EndState::Open;
        out.retries = 0;
        if let Some(&(due, ..)) = out.outgoing.front() {
            kernel.queue.push(due.max(kernel.queue.now()), Event::Stream(sender));
        }
        match &message {
            Some(message) => kernel.count_delivery(from, message.is_heartbeat()),
            None => drop(kernel.streams.ends.remove(&sender.id)),
        }
        if was_open || message.is_some() {
            self.deliver(to, cause, Input::Stream(sender.other_end(), from, message));
        }
    }

    /// Ends the sender's side. The peer only finds out when it next sends.
    fn give_up(&mut self, sender: Connection, cause: Cause) {
        let ends = self.kernel.streams.ends.get_mut(&sender.id).expect("it was just pumped");
        let [out, peer] =
            ends.get_disjoint_mut([sender.side(), sender.other_end().side()]).expect("two ends");
        let (from, to) = (out.node, peer.node);
        let was_open = std::mem::replace(&mut out.state, EndState::Closed) == EndState::Open;
        out.outgoing.clear();
        if peer.state != EndState::Open && peer.outgoing.is_empty() {
            self.kernel.streams.ends.remove(&sender.id);
        }
        if was_open {
            self.deliver(from, cause, Input::Stream(sender, to, None));
        }
    }
}
