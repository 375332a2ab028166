//! What the real server was seen to do, so that the test cannot pass by doing too little.

use super::TICK_TIME;
use super::client::Change;
use super::requests::Outcome;
use crate::zookeeper::Write;
use crate::zookeeper::protocol::{Error, Request};
use riftsim_sim::Span;
use std::collections::BTreeMap;
use std::fmt;

const FEWEST_SIGHTINGS: u64 = 20;

/// Declares the enum together with a list of its variants, so that none goes unchecked.
macro_rules! cases {
    ($($case:ident),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Case { $($case),* }
        const CASES: &[Case] = &[$(Case::$case),*];
    };
}

cases! {
    Request, GetMissing, GetPersistent, GetEphemeral, List,
    Create, CreateSequential, CreateEphemeral, CreateEphemeralSequential,
    Delete, Set, CompareAndSet, CheckExists, CheckVersion, Multi,
    NoNode, NodeExists, BadVersion, NoNodeInMulti, NodeExistsInMulti, BadVersionInMulti,
    CreatedEvent, DeletedEvent, DataChangedEvent, ChildrenChangedEvent, SeveralEventsInOrder,
    Close, Expiry, CloseFiringWatches, ExpiryFiringWatches,
}

#[derive(Default)]
pub struct Coverage {
    sightings: BTreeMap<Case, u64>,
    /// How long after the model's deadline each real expiry was noticed.
    expiry_delays: Vec<Span>,
}

impl Coverage {
    pub fn count(&mut self, case: Case) {
        *self.sightings.entry(case).or_default() += 1;
    }

    pub fn count_request(&mut self, request: &Request, outcome: &Outcome) {
        self.count(Case::Request);
        let writes = if let Request::Multi(writes) = request { &writes[..] } else { &[] };
        let is_multi = writes.len() > 1;
        match outcome {
            Outcome::Missing => self.count(Case::GetMissing),
            Outcome::Found { owner: None, .. } => self.count(Case::GetPersistent),
            Outcome::Found { .. } => self.count(Case::GetEphemeral),
            Outcome::Children(_) => self.count(Case::List),
            Outcome::Refused(error) => self.count(refusal_case(*error, is_multi)),
            Outcome::Written { .. } => writes
                .iter()
                .map(write_case)
                .chain(is_multi.then_some(Case::Multi))
                .for_each(|case| self.count(case)),
        }
    }

    pub fn count_event(&mut self, change: Change) {
        self.count(match change {
            Change::Created => Case::CreatedEvent,
            Change::Deleted => Case::DeletedEvent,
            Change::DataChanged => Case::DataChangedEvent,
            Change::ChildrenChanged => Case::ChildrenChangedEvent,
        });
    }

    pub fn record_expiry_delay(&mut self, delay: Span) {
        self.expiry_delays.push(delay);
    }

    pub fn assert_complete(&self) {
        for case in CASES {
            let sightings = self.sightings.get(case).copied().unwrap_or_default();
            assert!(sightings >= FEWEST_SIGHTINGS, "{case:?} came up only {sightings} times");
        }
    }

    /// A loaded machine can delay any one expiry, but a model that is early is early every time.
    pub fn assert_expiries_were_punctual(&self) {
        let least = *self.expiry_delays.iter().min().expect("sessions expired");
        assert!(least <= TICK_TIME, "the server always expired sessions {least} or more after the model");
    }
}

fn write_case(write: &Write) -> Case {
    match write {
        Write::Create { is_ephemeral: false, is_sequential: false, .. } => Case::Create,
        Write::Create { is_ephemeral: false, .. } => Case::CreateSequential,
        Write::Create { is_sequential: false, .. } => Case::CreateEphemeral,
        Write::Create { .. } => Case::CreateEphemeralSequential,
        Write::Delete(..) => Case::Delete,
        Write::Set(.., None) => Case::Set,
        Write::Set(..) => Case::CompareAndSet,
        Write::CheckExists(..) => Case::CheckExists,
        Write::CheckVersion(..) => Case::CheckVersion,
    }
}

fn refusal_case(error: Error, is_multi: bool) -> Case {
    match (error, is_multi) {
        (Error::NoNode, false) => Case::NoNode,
        (Error::NodeExists, false) => Case::NodeExists,
        (Error::BadVersion, false) => Case::BadVersion,
        (Error::NoNode, true) => Case::NoNodeInMulti,
        (Error::NodeExists, true) => Case::NodeExistsInMulti,
        (Error::BadVersion, true) => Case::BadVersionInMulti,
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.sightings.iter().try_for_each(|(case, sightings)| writeln!(f, "{sightings:>7} {case:?}"))
    }
}
