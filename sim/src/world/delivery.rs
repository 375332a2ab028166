//! The event loop: carries each event past the network's faults and into its node.

use super::calls::{CallError, CallId, Caller, Expiry};
use super::fault::FaultId;
use super::kernel::{Envelope, Event, Kernel};
use super::network::{CutMode, ORPHAN_RETRIES, Route, retransmit_delay};
use super::streams::Connection;
use super::trace::{Cause, NETWORK_LAYER, Record, RecordKind, Topic};
use super::{Context, Machine, Notice, World};
use crate::model::{Model, Node, Traced};
use crate::operation::Operation;
use crate::time::{Span, Time};
use crate::topology::NodeId;

/// Something for a process to handle.
#[derive(Clone)]
pub(super) enum Input<N: Node> {
    Message(NodeId, N::Message),
    Call(Caller, N::Message),
    Reply(NodeId, N::Tag, Result<N::Reply, CallError>),
    Stream(Connection, NodeId, Option<N::Message>),
    Timer(N::Timer),
    Operation(Operation),
}

impl<N: Node> Input<N> {
    /// Its record, as yet with no text.
    fn classify(&self, node: NodeId) -> Record {
        fn about(item: &impl Traced, kind: RecordKind, node: NodeId) -> Record {
            Record::new(kind, Some(node), item.layer(), String::new()).for_operation(item.operation())
        }
        let plain = |kind, layer| Record::new(kind, Some(node), layer, String::new());
        match self {
            Input::Message(from, message)
            | Input::Stream(_, from, Some(message))
            | Input::Call(Caller { node: from, .. }, message) => {
                about(message, RecordKind::Delivery, node).about(Topic::From(*from))
            }
            Input::Reply(from, tag, result) => {
                let kind = if result.is_ok() { RecordKind::Delivery } else { RecordKind::Failure };
                about(tag, kind, node).about(Topic::From(*from))
            }
            Input::Stream(_, from, None) => {
                plain(RecordKind::Failure, NETWORK_LAYER).about(Topic::From(*from))
            }
            Input::Timer(timer) => about(timer, RecordKind::Timer, node),
            Input::Operation(operation) => {
                plain(RecordKind::Operation, "client").for_operation(Some(operation.id))
            }
        }
    }

    fn describe(&self) -> String {
        match self {
            Input::Message(from, message)
            | Input::Stream(_, from, Some(message))
            | Input::Call(Caller { node: from, .. }, message) => format!("from {from}: {message:?}"),
            Input::Reply(from, _, Ok(reply)) => format!("reply from {from}: {reply:?}"),
            Input::Reply(from, tag, Err(error)) => format!("call to {from} failed ({error:?}): {tag:?}"),
            Input::Stream(_, from, None) => format!("the connection with {from} has closed"),
            Input::Timer(timer) => format!("timer: {timer:?}"),
            Input::Operation(Operation { id, verb, key, .. }) if verb.has_key() => {
                format!("{verb} {id} on {key} begins")
            }
            Input::Operation(Operation { id, verb, .. }) => format!("{verb} {id} begins"),
        }
    }

    #[cold]
    fn trace(&self, node: NodeId, cause: Cause, kernel: &mut Kernel<N>) {
        let record = self.classify(node);
        kernel.cause = None;
        if kernel.wants(record.kind, record.operation) {
            let fault = kernel.belonging(cause).1.filter(|_| matches!(self, Input::Reply(_, _, Err(_))));
            kernel.begin(cause, || Record { text: self.describe(), fault, ..record });
        }
    }
}

impl<M: Model> World<M> {
    /// Runs until `limit`, or until something happens that the script should hear of.
    pub(crate) fn run_until(&mut self, limit: Time) -> Option<Notice> {
        while self.kernel.notices.is_empty() {
            let event = self.kernel.queue.pop(limit)?;
            self.handle(event);
        }
        self.kernel.notices.pop_front()
    }

    /// Runs until no event is left, which never happens to a model with heartbeats.
    pub fn run_until_idle(&mut self) {
        while !self.kernel.queue.is_empty() {
            self.run_until(Time::NEVER);
        }
    }

    #[inline(always)]
    pub(super) fn handle(&mut self, event: Event<M::Node>) {
        match event {
            Event::Message(envelope, message) => {
                let Envelope { from, to, cause, .. } = envelope;
                if let Some(obstacle) = self.obstacle(from, Route { opener: from, acceptor: to }) {
                    return self.block(Event::Message(envelope, message), obstacle);
                }
                if self.machines[to.index()].is_up() {
                    self.kernel.count_delivery(from, message.is_heartbeat());
                    self.deliver(to, cause, Input::Message(from, message));
                }
            }
            Event::Request(envelope, call, message) => {
                let Envelope { from, to, cause, .. } = envelope;
                if let Some(obstacle) = self.obstacle(from, Route { opener: from, acceptor: to }) {
                    return self.block(Event::Request(envelope, call, message), obstacle);
                }
                let caller = Caller { node: from, call };
                if !self.machines[to.index()].is_up() {
                    return self.refuse(to, caller, cause, message);
                }
                if let Some(call) = self.kernel.calls.get_mut(call) {
                    call.in_service = true;
                }
                self.kernel.count_delivery(from, message.is_heartbeat());
                self.deliver(to, cause, Input::Call(caller, message));
            }
            Event::Response(envelope, call, result) => {
                let Envelope { from, to, cause, .. } = envelope;
                if let Some(obstacle) = self.obstacle(from, Route { opener: to, acceptor: from }) {
                    return self.block(Event::Response(envelope, call, result), obstacle);
                }
                if let Some(call) = self.kernel.calls.close(call) {
                    if result.is_ok() {
                        self.kernel.count_delivery(from, call.tag.is_heartbeat());
                    }
                    self.deliver(to, cause, Input::Reply(from, call.tag, result));
                }
            }
            Event::Timer { node, incarnation, cause, timer } => {
                if self.kernel.hosts[node.index()].incarnation == incarnation {
                    self.deliver(node, cause, Input::Timer(timer));
                }
            }
            Event::Retransmit { sender, incarnation, held } => self.retransmit(sender, incarnation, held),
            Event::HangUp(call, cause) => {
                if let Some(call) = self.kernel.calls.close(call) {
                    self.fail(call.caller, call.callee, call.tag, CallError::Reset, cause);
                }
            }
            Event::Exit { node, incarnation } => {
                if self.kernel.hosts[node.index()].incarnation == incarnation {
                    self.poll_stopping(node);
                }
            }
            Event::Stream(sender) => self.pump_stream(sender),
            Event::Timeouts(lane) => match self.kernel.calls.expire(lane, self.kernel.now()) {
                Expiry::Expired(call) => {
                    self.kernel.schedule(Span::ZERO, Event::Timeouts(lane));
                    self.fail(call.caller, call.callee, call.tag, CallError::Timeout, call.cause);
                }
                Expiry::NextAt(deadline) => self.kernel.queue.push(deadline, Event::Timeouts(lane)),
                Expiry::Empty => {}
            },
        }
    }

    #[inline(always)]
    fn obstacle(&mut self, sender: NodeId, route: Route) -> Option<(FaultId, CutMode)> {
        self.kernel.network.obstacle(route, &mut self.kernel.hosts[sender.index()].network_random)
    }

    #[inline(never)]
    fn refuse(&mut self, callee: NodeId, caller: Caller, cause: Cause, message: <M::Node as Node>::Message) {
        let fault = self.machines[callee.index()].fault();
        self.kernel.begin(cause, || {
            let text = format!("refuses a call from {}: nothing is listening", caller.node);
            Record::new(RecordKind::Failure, Some(callee), NETWORK_LAYER, text)
                .for_operation(message.operation())
                .for_fault(fault)
        });
        self.kernel.respond(callee, caller, Err(CallError::Refused));
    }

    #[inline(never)]
    fn fail(
        &mut self,
        caller: NodeId,
        callee: NodeId,
        tag: <M::Node as Node>::Tag,
        error: CallError,
        cause: Cause,
    ) {
        self.deliver(caller, cause, Input::Reply(callee, tag, Err(error)));
    }

    #[inline(never)]
    fn retransmit(&mut self, sender: NodeId, incarnation: u32, held: u32) {
        let packet = self.kernel.held.remove(held as usize);
        if self.kernel.hosts[sender.index()].incarnation == incarnation {
            self.kernel.schedule(Span::ZERO, packet);
        }
    }

    /// Deals with a packet that a fault has stopped.
    #[inline(never)]
    fn block(&mut self, mut packet: Event<M::Node>, (fault, mode): (FaultId, CutMode)) {
        let (envelope, call, message): (_, Option<(CallId, CallError)>, _) = match &mut packet {
            Event::Message(envelope, message) => (envelope, None, Some(&*message)),
            Event::Request(envelope, call, message) => {
                (envelope, Some((*call, CallError::Refused)), Some(&*message))
            }
            Event::Response(envelope, call, _) => (envelope, Some((*call, CallError::Reset)), None),
            _ => unreachable!("only packets cross the network"),
        };
        let Envelope { from, to, retries, cause } = *envelope;
        let kernel = &mut self.kernel;
        if retries == 0 && kernel.trace.is_some() {
            let operation = message.map_or(kernel.belonging(cause).0, Traced::operation);
            let what = message.map_or("a reply".to_owned(), |message| format!("{message:?}"));
            let verdict = if mode == CutMode::Drop { "held up" } else { "rejected" };
            let record = Record::new(
                RecordKind::Failure,
                Some(from),
                NETWORK_LAYER,
                format!("{verdict} on the way to {to}: {what}"),
            );
            kernel
                .begin(cause, || record.about(Topic::To(to)).for_operation(operation).for_fault(Some(fault)));
            envelope.cause = kernel.cause;
        }
        let cause = envelope.cause;
        let awaited = call.and_then(|(call, _)| kernel.calls.get_mut(call));
        if mode == CutMode::Drop {
            // If the call times out, this is why.
            let is_awaited = awaited.map(|call| call.cause = cause).is_some();
            if is_awaited || (message.is_some() && retries < ORPHAN_RETRIES) {
                envelope.retries = retries.saturating_add(1);
                let (incarnation, held) =
                    (kernel.hosts[from.index()].incarnation, kernel.held.insert(packet) as u32);
                kernel.schedule(
                    retransmit_delay(retries),
                    Event::Retransmit { sender: from, incarnation, held },
                );
            }
        } else if let Some((call, error)) = call
            && let Some(call) = kernel.calls.close(call)
        {
            self.fail(call.caller, call.callee, call.tag, error, cause);
        }
    }

    /// Hands an input to a node's process, or keeps it for when the process resumes.
    #[inline(always)]
    pub(super) fn deliver(&mut self, node: NodeId, cause: Cause, input: Input<M::Node>) {
        let kernel = &mut self.kernel;
        let process = match &mut self.machines[node.index()] {
            Machine::Running(process) | Machine::Stopping { process, .. } => process,
            machine => return machine.hold(cause, input),
        };
        kernel.digest.fold(kernel.now().0 << 16 | node.index() as u64);
        if kernel.trace.is_some() {
            input.trace(node, cause, kernel);
        }
        let ctx = &mut Context { kernel, node };
        match input {
            Input::Message(from, message) => process.on_message(from, message, ctx),
            Input::Call(caller, message) => process.on_call(caller, message, ctx),
            Input::Reply(_, tag, result) => process.on_reply(tag, result, ctx),
            Input::Stream(connection, _, message) => process.on_stream(connection, message, ctx),
            Input::Timer(timer) => process.on_timer(timer, ctx),
            Input::Operation(operation) => process.on_operation(operation, ctx),
        }
        if self.is_observed {
            self.observe(node);
        }
    }
}
