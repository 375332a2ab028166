//! The membership that gossip spreads: members, reachability and a vector clock.

use riftsim_sim::NodeId;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// Drawn afresh each time a node's cluster layer starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Uid(pub u32);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct MemberId {
    pub node: NodeId,
    pub uid: Uid,
}

impl fmt::Debug for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{:x}", self.node, self.uid.0 >> 16)
    }
}

/// In order of precedence when two states are merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Joining,
    /// With its place in the order of coming up; the lowest is the oldest member.
    Up(u32),
    Down,
}

impl Status {
    pub fn is_up(self) -> bool {
        matches!(self, Status::Up(_))
    }
}

/// Whom one observer cannot reach.
#[derive(Clone, Debug, Default, PartialEq)]
struct Observation {
    version: u32,
    unreachable: BTreeSet<MemberId>,
}

#[derive(Clone, Default, PartialEq)]
pub struct State {
    members: BTreeMap<MemberId, Status>,
    observations: BTreeMap<MemberId, Observation>,
    clock: BTreeMap<MemberId, u32>,
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, unreachable {:?}", self.members, self.unreachable())
    }
}

impl State {
    pub fn members(&self) -> impl ExactSizeIterator<Item = (MemberId, Status)> {
        self.members.iter().map(|(&id, &status)| (id, status))
    }

    pub fn status(&self, id: MemberId) -> Option<Status> {
        self.members.get(&id).copied()
    }

    /// One report is enough, unless the observer is itself down.
    pub fn unreachable(&self) -> BTreeSet<MemberId> {
        let trusted =
            self.observations.iter().filter(|(observer, _)| self.status(**observer) != Some(Status::Down));
        trusted.flat_map(|(_, observation)| observation.unreachable.iter().copied()).collect()
    }

    pub fn is_reported(&self, subject: MemberId) -> bool {
        self.observations.values().any(|observation| observation.unreachable.contains(&subject))
    }

    pub fn is_reported_by(&self, observer: MemberId, subject: MemberId) -> bool {
        self.observations.get(&observer).is_some_and(|observation| observation.unreachable.contains(&subject))
    }

    pub fn set_status(&mut self, id: MemberId, status: Status) {
        self.members.insert(id, status);
    }

    pub fn report(&mut self, observer: MemberId, subject: MemberId, is_reachable: bool) {
        let observation = self.observations.entry(observer).or_default();
        observation.version += 1;
        if is_reachable {
            observation.unreachable.remove(&subject);
        } else {
            observation.unreachable.insert(subject);
        }
    }

    pub fn remove(&mut self, id: MemberId) {
        self.members.remove(&id);
        self.forget_strangers();
    }

    /// Marks a change as this member's.
    pub fn tick(&mut self, author: MemberId) {
        *self.clock.entry(author).or_default() += 1;
    }

    /// Compares vector clocks; `None` means concurrent.
    pub fn age(&self, other: &State) -> Option<Ordering> {
        let is_ahead = |one: &State, other: &State| {
            one.clock.iter().any(|(id, count)| other.clock.get(id).is_none_or(|theirs| theirs < count))
        };
        match (is_ahead(self, other), is_ahead(other, self)) {
            (false, false) => Some(Ordering::Equal),
            (true, false) => Some(Ordering::Greater),
            (false, true) => Some(Ordering::Less),
            (true, true) => None,
        }
    }

    pub fn merge(&self, other: &State) -> State {
        let mut merged = self.clone();
        for (&id, &count) in &other.clock {
            merged.clock.entry(id).and_modify(|ours| *ours = count.max(*ours)).or_insert(count);
        }
        for (id, status) in other.members() {
            merged.members.entry(id).and_modify(|ours| *ours = status.max(*ours)).or_insert(status);
        }
        // A downed member that one side lacks has been removed there.
        merged.members.retain(|id, status| {
            *status != Status::Down || (self.members.contains_key(id) && other.members.contains_key(id))
        });
        for (&observer, theirs) in &other.observations {
            let ours = merged.observations.entry(observer).or_default();
            if ours.version < theirs.version {
                ours.clone_from(theirs);
            }
        }
        merged.forget_strangers();
        merged
    }

    fn forget_strangers(&mut self) {
        self.observations.retain(|observer, observation| {
            observation.unreachable.retain(|subject| self.members.contains_key(subject));
            self.members.contains_key(observer)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn concurrent_changes_merge_the_same_way_on_both_sides() {
        let [a, b, c, d] = [0, 1, 2, 3].map(|index| MemberId { node: NodeId::new(index), uid: Uid(7) });
        let mut shared = State::default();
        for (id, status) in [(a, Status::Up(1)), (b, Status::Up(2)), (c, Status::Up(3)), (d, Status::Down)] {
            shared.set_status(id, status);
        }
        let (mut left, mut right) = (shared.clone(), shared.clone());
        left.remove(d);
        left.report(a, b, false);
        left.tick(a);
        right.set_status(c, Status::Down);
        right.tick(b);
        assert_eq!((left.age(&right), left.age(&shared)), (None, Some(Ordering::Greater)));

        let merged = left.merge(&right);

        assert_eq!(merged, right.merge(&left));
        assert_eq!((merged.status(c), merged.status(d)), (Some(Status::Down), None));
        assert_eq!(merged.unreachable(), [b].into());
        assert_eq!((right.age(&merged), left.age(&merged)), (Some(Ordering::Less), Some(Ordering::Less)));
    }
}
