//! A replica's cached copy of the terms, and its changes to them, one compare-and-set at a time.

use super::leader::WriteId;
use super::terms::Terms;
use crate::Ctx;
use crate::solr::{Env, Rank, RankSet, ReplicaType, Rules};
use crate::storage::Epoch;
use crate::wire::Continuation;
use crate::zookeeper::{Awaiter, Data, Folder, Path, Response, Write, Znode, ZnodeVersion};
use riftsim_sim::ShardId;
use std::collections::VecDeque;
use std::sync::Arc;

/// Each epoch is the one in which the change was decided.
#[derive(Clone, Copy)]
pub enum Change {
    Register {
        is_new_disk: bool,
        kind: ReplicaType,
    },
    /// FORCELEADER, with the live replicas.
    Force(RankSet),
    Demote {
        write: WriteId,
        missed: RankSet,
        epoch: Epoch,
    },
    StartRecovering(Epoch, Continuation),
    DoneRecovering(Epoch, Continuation),
}

enum Decision {
    Store(Terms),
    Unneeded,
    Refused,
}

impl Change {
    fn decide(self, terms: &Terms, own: Rank, rules: &Rules) -> Decision {
        let store_if_new =
            |changed: Terms| if changed == *terms { Decision::Unneeded } else { Decision::Store(changed) };
        let always_mark = rules.recovery.always_mark;
        match self {
            Change::Register { kind, .. } if kind == ReplicaType::Pull || !rules.uses_terms() => {
                Decision::Unneeded
            }
            // A term earned by a disk that is gone must not make an empty replica leader.
            Change::Register { is_new_disk: true, .. } if always_mark => store_if_new(terms.forgetting(own)),
            Change::Register { .. } => store_if_new(terms.registering(own)),
            Change::Force(live) => store_if_new(terms.forcing(live)),
            Change::Demote { epoch, .. }
            | Change::StartRecovering(epoch, _)
            | Change::DoneRecovering(epoch, _)
                if rules.replication.fencing && epoch != terms.epoch =>
            {
                Decision::Refused
            }
            Change::Demote { missed, .. } => store_if_new(terms.demoting(own, missed)),
            Change::StartRecovering(..) if terms.is_retired(own) => Decision::Refused,
            Change::StartRecovering(..) if always_mark && !terms.can_another_lead(own) => Decision::Refused,
            // Written even if it looks unchanged, as only the write proves the cache fresh.
            Change::StartRecovering(..) if always_mark || terms.is_behind(own) => {
                Decision::Store(terms.recovering(own))
            }
            Change::StartRecovering(..) => Decision::Unneeded,
            Change::DoneRecovering(..) if always_mark && terms.is_behind(own) => Decision::Refused,
            Change::DoneRecovering(..) => store_if_new(terms.recovered(own)),
        }
    }
}

#[derive(Clone)]
enum Activity {
    Closed,
    Reading,
    Idle,
    Writing(Arc<Terms>, ZnodeVersion),
    Written,
}

#[derive(Clone)]
pub struct TermKeeper {
    folder: Folder,
    own: Rank,
    cached: Option<(Arc<Terms>, ZnodeVersion)>,
    changes: VecDeque<Change>,
    activity: Activity,
}

impl TermKeeper {
    pub fn new(shard: ShardId, own: Rank) -> TermKeeper {
        TermKeeper {
            folder: Folder::Terms(shard),
            own,
            cached: None,
            changes: VecDeque::new(),
            activity: Activity::Closed,
        }
    }

    /// Absent until they have been read in the current session.
    #[inline]
    pub fn current(&self) -> Option<&Terms> {
        self.cached.as_ref().map(|cached| &*cached.0)
    }

    pub fn epoch(&self) -> Epoch {
        self.current().map(|terms| terms.epoch).unwrap_or_default()
    }

    pub fn versioned(&self) -> Option<(&Terms, ZnodeVersion)> {
        self.cached.as_ref().map(|cached| (&*cached.0, cached.1))
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        !self.changes.is_empty()
    }

    pub fn open(&mut self, env: &mut Env, ctx: &mut Ctx) {
        self.activity = Activity::Reading;
        env.session.get(Path::Folder(self.folder), true, Awaiter::Cache(self.folder), ctx);
    }

    pub fn close(&mut self) {
        (self.cached, self.activity) = (None, Activity::Closed);
    }

    pub fn request(&mut self, change: Change) {
        self.changes.push_back(change);
    }

    pub fn learn(&mut self, terms: Arc<Terms>, version: ZnodeVersion) {
        if self.cached.as_ref().is_none_or(|cached| cached.1 < version) {
            self.cached = Some((terms, version));
        }
    }

    pub fn on_response(&mut self, response: Response, env: &mut Env, ctx: &mut Ctx) {
        match (response, self.activity.clone()) {
            (Response::Found(Some(Znode { data, version, .. })), activity) => {
                self.learn(if let Data::Terms(terms) = data { terms } else { Arc::default() }, version);
                if let Activity::Reading = activity {
                    self.activity = Activity::Idle;
                }
            }
            (Response::Written(Ok(_)), Activity::Writing(terms, version)) => {
                self.learn(terms, version);
                self.activity = Activity::Written;
            }
            // Someone else changed them first: read, and decide again.
            _ => self.open(env, ctx),
        }
    }

    /// Works on the first change. Returns it once it has ended, with whether it succeeded.
    pub fn advance(&mut self, env: &mut Env, ctx: &mut Ctx) -> Option<(Change, bool)> {
        let change = *self.changes.front()?;
        let has_succeeded = match (&self.activity, &self.cached) {
            (Activity::Closed, _) => false,
            (Activity::Written, _) => {
                self.activity = Activity::Idle;
                true
            }
            (Activity::Idle, Some((terms, version))) => match change.decide(terms, self.own, &env.rules) {
                Decision::Unneeded => true,
                Decision::Refused => false,
                Decision::Store(changed) => {
                    let changed = Arc::new(changed);
                    let write = Write::Set(self.folder, Data::Terms(changed.clone()), Some(*version));
                    env.session.write(vec![write], Awaiter::Cache(self.folder), ctx);
                    self.activity = Activity::Writing(changed, version.next());
                    return None;
                }
            },
            _ => return None,
        };
        self.changes.pop_front();
        Some((change, has_succeeded))
    }
}
