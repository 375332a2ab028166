//! Calls that await an answer, and their timeouts.
//!
//! Nearly every timeout is cancelled, so they stay out of the event queue. Calls with the same
//! timeout expire in the order they were made: each duration has a lane, a linked list that a
//! call leaves in constant time, and only the lane's first deadline is ever queued.

use super::trace::Cause;
use crate::time::{Span, Time};
use crate::topology::NodeId;

/// Why a call got no reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallError {
    /// It never arrived.
    Refused,
    /// The connection broke; it may have been applied.
    Reset,
    /// It may have been applied, or may yet be.
    Timeout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CallId {
    slot: u32,
    generation: u32,
}

/// Where to send the reply to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller {
    pub(super) node: NodeId,
    pub(super) call: CallId,
}

impl Caller {
    pub fn node(self) -> NodeId {
        self.node
    }
}

#[derive(Clone)]
pub(super) struct Call<T> {
    pub caller: NodeId,
    pub callee: NodeId,
    /// The callee has it and has not replied, so its death resets the call.
    pub in_service: bool,
    pub cause: Cause,
    pub tag: T,
}

#[derive(Clone)]
struct Slot<T> {
    generation: u32,
    previous: u32,
    next: u32,
    deadline: Time,
    call: Option<Call<T>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct LaneId(u32);

#[derive(Clone)]
struct Lane {
    timeout: Span,
    /// An empty slot that closes the lane's circular list.
    anchor: u32,
    queued: bool,
}

pub(super) enum Expiry<T> {
    Expired(Call<T>),
    NextAt(Time),
    Empty,
}

#[derive(Clone)]
pub(super) struct Calls<T> {
    slots: Vec<Slot<T>>,
    free: Vec<u32>,
    lanes: Vec<Lane>,
}

impl<T> Calls<T> {
    pub fn new() -> Self {
        Calls { slots: Vec::new(), free: Vec::new(), lanes: Vec::new() }
    }

    /// Also returns the lane if the caller must queue its wake-up, at `now + timeout`.
    #[inline]
    pub fn open(&mut self, call: Call<T>, now: Time, timeout: Span) -> (CallId, Option<LaneId>) {
        let lane = self.lanes.iter().position(|lane| lane.timeout == timeout);
        let lane = lane.unwrap_or_else(|| self.add_lane(timeout));
        let was_queued = std::mem::replace(&mut self.lanes[lane].queued, true);
        let anchor = self.lanes[lane].anchor;
        let index = self.free.pop().unwrap_or_else(|| self.add_slot());
        let previous = std::mem::replace(&mut self.slots[anchor as usize].previous, index);
        self.slots[previous as usize].next = index;
        let slot = &mut self.slots[index as usize];
        (slot.previous, slot.next, slot.deadline, slot.call) = (previous, anchor, now + timeout, Some(call));
        (CallId { slot: index, generation: slot.generation }, (!was_queued).then_some(LaneId(lane as u32)))
    }

    /// `None` once the call has ended.
    #[inline]
    pub fn get_mut(&mut self, id: CallId) -> Option<&mut Call<T>> {
        let slot = &mut self.slots[id.slot as usize];
        slot.call.as_mut().filter(|_| slot.generation == id.generation)
    }

    #[inline]
    pub fn close(&mut self, id: CallId) -> Option<Call<T>> {
        let slot = &mut self.slots[id.slot as usize];
        if slot.generation != id.generation {
            return None;
        }
        slot.generation = slot.generation.wrapping_add(1);
        let (previous, next, call) = (slot.previous, slot.next, slot.call.take());
        self.slots[previous as usize].next = next;
        self.slots[next as usize].previous = previous;
        self.free.push(id.slot);
        call
    }

    /// Handles a lane's wake-up. Unless the lane is empty, the caller must queue another.
    pub fn expire(&mut self, lane: LaneId, now: Time) -> Expiry<T> {
        let lane = &mut self.lanes[lane.0 as usize];
        let first = self.slots[lane.anchor as usize].next;
        let Slot { generation, deadline, .. } = self.slots[first as usize];
        if first == lane.anchor {
            lane.queued = false;
            Expiry::Empty
        } else if deadline > now {
            Expiry::NextAt(deadline)
        } else {
            Expiry::Expired(self.close(CallId { slot: first, generation }).expect("a listed call is open"))
        }
    }

    pub fn matching(&self, keep: impl Fn(&Call<T>) -> bool) -> Vec<Caller> {
        let open = self.slots.iter().zip(0..).filter_map(|(slot, index)| {
            let call = slot.call.as_ref().filter(|call| keep(call))?;
            Some(Caller { node: call.caller, call: CallId { slot: index, generation: slot.generation } })
        });
        open.collect()
    }

    #[cold]
    fn add_slot(&mut self) -> u32 {
        let index = self.slots.len() as u32;
        self.slots.push(Slot {
            generation: 0,
            previous: index,
            next: index,
            deadline: Time::NEVER,
            call: None,
        });
        index
    }

    #[cold]
    fn add_lane(&mut self, timeout: Span) -> usize {
        if let Some(idle) = self.lanes.iter().position(|lane| !lane.queued) {
            self.lanes[idle].timeout = timeout;
            return idle;
        }
        let anchor = self.add_slot();
        self.lanes.push(Lane { timeout, anchor, queued: false });
        self.lanes.len() - 1
    }
}
