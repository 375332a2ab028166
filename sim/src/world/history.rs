//! Every client operation, as the clients saw it, and when it reached other sites.

use crate::operation::{Key, OperationId, Outcome, Verb};
use crate::time::Time;
use crate::topology::SiteId;

/// A place in the order of invocations and answers. Times can tie; these cannot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Order(u32);

impl Order {
    pub const NEVER: Order = Order(u32::MAX);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Workload(u8),
    Script,
    /// The user's own code.
    Client,
    Probe,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub site: SiteId,
    pub origin: Origin,
    pub verb: Verb,
    pub key: Key,
    pub invoked: Order,
    pub invoked_at: Time,
    /// `NEVER` while an attempt is outstanding.
    pub answered: Order,
    pub answered_at: Time,
    pub outcome: Outcome,
    pub retries: u8,
    /// An earlier attempt ended unknown, so it may still land after the answer.
    pub lingers: bool,
    /// No link is to carry it.
    pub is_local: bool,
}

impl Entry {
    /// The latest point at which the operation can have taken effect.
    pub fn settled(&self) -> Order {
        if self.lingers || self.outcome == Outcome::Unknown { Order::NEVER } else { self.answered }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Happening {
    Invoked(OperationId),
    Answered(OperationId),
}

/// A site took in what another site's client had written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrival {
    pub at: Time,
    pub site: SiteId,
    pub key: Key,
    pub operation: OperationId,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    entries: Vec<Entry>,
    happenings: Vec<Happening>,
    arrivals: Vec<Arrival>,
}

impl History {
    pub fn invoke(&mut self, site: SiteId, origin: Origin, verb: Verb, key: Key, now: Time) -> OperationId {
        let id = OperationId::new(self.entries.len());
        let invoked = self.happen(Happening::Invoked(id));
        self.entries.push(Entry {
            site,
            origin,
            verb,
            key,
            invoked,
            invoked_at: now,
            answered: Order::NEVER,
            answered_at: now,
            outcome: Outcome::Unknown,
            retries: 0,
            lingers: false,
            is_local: false,
        });
        id
    }

    pub fn keep_local(&mut self, id: OperationId) {
        self.entries[id.index()].is_local = true;
    }

    #[inline]
    pub fn arrive(&mut self, arrival: Arrival) {
        self.arrivals.push(arrival);
    }

    pub fn arrivals(&self) -> &[Arrival] {
        &self.arrivals
    }

    pub fn retry(&mut self, id: OperationId) {
        let entry = &mut self.entries[id.index()];
        entry.lingers |= entry.outcome == Outcome::Unknown;
        entry.retries = entry.retries.saturating_add(1);
        (entry.outcome, entry.answered) = (Outcome::Unknown, Order::NEVER);
    }

    pub fn answer(&mut self, id: OperationId, outcome: Outcome, now: Time) -> &Entry {
        let answered = self.happen(Happening::Answered(id));
        let entry = &mut self.entries[id.index()];
        assert_eq!(entry.answered, Order::NEVER, "operation {id} was finished twice");
        (entry.answered, entry.answered_at) = (answered, now);
        entry.outcome = if entry.lingers && outcome == Outcome::Refused { Outcome::Unknown } else { outcome };
        entry
    }

    fn happen(&mut self, happening: Happening) -> Order {
        self.happenings.push(happening);
        Order(self.happenings.len() as u32)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, id: OperationId) -> Option<&Entry> {
        self.entries.get(id.index())
    }

    pub fn entries(&self) -> impl Iterator<Item = (OperationId, &Entry)> {
        self.entries.iter().enumerate().map(|(index, entry)| (OperationId::new(index), entry))
    }

    /// Invocations and final answers, in order.
    pub fn happenings(&self) -> impl Iterator<Item = (Happening, &Entry)> {
        self.happenings.iter().zip(1..).filter_map(|(&happening, order)| match happening {
            Happening::Invoked(id) => Some((happening, &self[id])),
            Happening::Answered(id) => (self[id].answered == Order(order)).then(|| (happening, &self[id])),
        })
    }
}

impl std::ops::Index<OperationId> for History {
    type Output = Entry;
    fn index(&self, id: OperationId) -> &Entry {
        &self.entries[id.index()]
    }
}
