//! Shard terms: a number for each replica, the highest of which marks those that are in step.

use crate::solr::{Rank, RankSet};
use crate::storage::Epoch;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term(pub u32);

#[derive(Clone, Copy, Default, PartialEq)]
struct Entry {
    term: Term,
    /// It has the term so as to receive updates, and is still catching up.
    is_recovering: bool,
    /// It is being removed, and may never catch up again.
    is_retired: bool,
}

impl std::fmt::Debug for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.term.0, if self.is_recovering { " recovering" } else { "" })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    /// By rank; a replica has no entry until it registers.
    entries: Vec<Option<Entry>>,
    pub epoch: Epoch,
}

impl Terms {
    #[inline]
    fn entry(&self, rank: Rank) -> Entry {
        self.entries.get(usize::from(rank.0)).copied().flatten().unwrap_or_default()
    }

    fn with(&self, rank: Rank, entry: Entry) -> Terms {
        let (mut terms, index) = (self.clone(), usize::from(rank.0));
        terms.entries.resize(terms.entries.len().max(index + 1), None);
        terms.entries[index] = Some(entry);
        terms
    }

    #[inline]
    fn ranks(&self) -> impl Iterator<Item = Rank> {
        self.entries.iter().zip(0..).filter_map(|(entry, rank)| entry.map(|_| Rank(rank)))
    }

    pub fn registering(&self, rank: Rank) -> Terms {
        self.with(rank, self.entry(rank))
    }

    /// The other replicas with the same term.
    #[inline]
    pub fn level_with(&self, own: Rank) -> RankSet {
        self.ranks().filter(|&rank| rank != own && self.term(rank) == self.term(own)).collect()
    }

    /// FORCELEADER: if none of the live replicas can lead, all of them may.
    pub fn forcing(&self, live: RankSet) -> Terms {
        let live = || self.ranks().filter(|&rank| live.contains(rank));
        let raised = live().filter(|_| !live().any(|rank| self.can_lead(rank)));
        raised.fold(self.clone(), |terms, rank| terms.won_by(rank, false, false))
    }

    #[inline]
    pub fn term(&self, rank: Rank) -> Term {
        self.entry(rank).term
    }

    fn highest(&self) -> Term {
        self.entries.iter().flatten().map(|entry| entry.term).max().unwrap_or_default()
    }

    pub fn is_behind(&self, rank: Rank) -> bool {
        self.term(rank) < self.highest()
    }

    pub fn can_lead(&self, rank: Rank) -> bool {
        !self.is_behind(rank) && !self.entry(rank).is_recovering
    }

    pub fn can_another_lead(&self, rank: Rank) -> bool {
        self.ranks().any(|other| other != rank && self.can_lead(other))
    }

    pub fn outranks(&self, one: Rank, other: Rank) -> bool {
        let (one, other) = (self.entry(one), self.entry(other));
        one.term > other.term || (other.is_recovering && !one.is_recovering)
    }

    /// Whether a write that `missed` these replicas must change the terms. The first one always does.
    #[inline]
    pub fn must_change(&self, leader: Rank, missed: RankSet) -> bool {
        let own = self.term(leader);
        (own == Term(0) && self.highest() == own)
            || (!missed.is_empty()
                && self.ranks().any(|rank| missed.contains(rank) && self.term(rank) == own))
    }

    /// Raises everyone level with the leader, except those that missed its write.
    pub fn demoting(&self, leader: Rank, missed: RankSet) -> Terms {
        let mut terms = self.clone();
        if self.highest() == Term(0) {
            terms.entries.iter_mut().flatten().for_each(|entry| entry.term = Term(1));
        }
        if terms.must_change(leader, missed) {
            let own = terms.term(leader);
            for rank in self.ranks().filter(|&rank| !missed.contains(rank)) {
                let level = terms.entries[usize::from(rank.0)].as_mut().filter(|entry| entry.term == own);
                level.into_iter().for_each(|entry| entry.term.0 += 1);
            }
        }
        terms
    }

    pub fn recovering(&self, rank: Rank) -> Terms {
        self.with(rank, Entry { term: self.highest(), is_recovering: true, ..self.entry(rank) })
    }

    pub fn recovered(&self, rank: Rank) -> Terms {
        self.with(rank, Entry { term: self.term(rank), is_recovering: false, ..self.entry(rank) })
    }

    pub fn forgetting(&self, rank: Rank) -> Terms {
        self.with(rank, Entry { is_retired: self.is_retired(rank), ..Entry::default() })
    }

    pub fn is_retired(&self, rank: Rank) -> bool {
        self.entry(rank).is_retired
    }

    /// The new epoch fences the replica, in case it leads.
    pub fn retiring(&self, rank: Rank) -> Terms {
        Terms {
            epoch: Epoch(self.epoch.0 + 1),
            ..self.with(rank, Entry { is_retired: true, ..Entry::default() })
        }
    }

    pub fn won_by(&self, rank: Rank, is_new_epoch: bool, is_raised: bool) -> Terms {
        let entry = Entry {
            term: Term(self.highest().0 + u32::from(is_raised)),
            is_recovering: false,
            ..self.entry(rank)
        };
        Terms { epoch: Epoch(self.epoch.0 + u32::from(is_new_epoch)), ..self.with(rank, entry) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANKS: [Rank; 3] = [Rank(0), Rank(1), Rank(2)];

    #[test]
    fn a_follower_that_misses_a_write_cannot_lead_until_it_has_recovered() {
        let [leader, follower, _] = RANKS;
        let mut missed = RankSet::default();
        let started = RANKS
            .iter()
            .fold(Terms::default(), |terms, &rank| terms.registering(rank))
            .demoting(leader, missed);
        assert_eq!(RANKS.map(|rank| started.term(rank).0), [1, 1, 1]);

        missed.insert(follower);
        let demoted = started.demoting(leader, missed);
        assert_eq!(RANKS.map(|rank| demoted.term(rank).0), [2, 1, 2]);
        assert!(!demoted.must_change(leader, missed), "once is enough");

        let recovering = demoted.recovering(follower);
        assert_eq!(RANKS.map(|rank| recovering.can_lead(rank)), [true, false, true]);
        assert!(recovering.must_change(leader, missed), "it is a target again");
        assert!(recovering.recovered(follower).can_lead(follower));
    }
}
