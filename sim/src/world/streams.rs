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
        let end = |node, state| End { node, state, outgoing: VecDeque::new(), retries: 0 };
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

        if let Some((fault, mode)) =
            kernel.network.obstacle(route, &mut kernel.hosts[from.index()].network_random)
        {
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
            return self.break_stream(sender, cause);
        }

        let is_listening = into.state != EndState::Closed && self.machines[to.index()].is_up();
        let (_, _, message) = out.outgoing.pop_front().expect("only a waiting message is scheduled");
        let Some(message) = message.filter(|_| is_listening) else {
            // What a closing end had already sent still counts; the break would overtake it.
            if into.outgoing.is_empty() || out.state == EndState::Closed {
                self.break_stream(sender, cause);
            } else {
                out.outgoing.clear();
            }
            return;
        };
        (out.retries, into.state) = (0, EndState::Open);
        if let Some(&(due, ..)) = out.outgoing.front() {
            kernel.queue.push(due.max(kernel.queue.now()), Event::Stream(sender));
        }
        kernel.count_delivery(from, message.is_heartbeat());
        self.deliver(to, cause, Input::Stream(sender.other_end(), from, Some(message)));
    }

    /// Removes a connection and tells each end that still has it open.
    fn break_stream(&mut self, connection: Connection, cause: Cause) {
        let ends = self.kernel.streams.ends.remove(&connection.id).expect("broken once");
        for end in [connection, connection.other_end()] {
            if ends[end.side()].state == EndState::Open {
                let peer = ends[end.other_end().side()].node;
                self.deliver(ends[end.side()].node, cause, Input::Stream(end, peer, None));
            }
        }
    }
}
