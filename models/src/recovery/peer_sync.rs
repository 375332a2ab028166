//! PeerSync: compare windows of recent versions with one peer, and fetch what is missing.

use super::{SyncReply, SyncRequest};
use crate::Ctx;
use crate::solr::{Core, Env, Waiter};
use crate::storage::{Doc, Epoch, Fingerprint, Store, Version};
use riftsim_sim::{CallError, NodeId};

#[derive(Clone)]
pub enum SyncKind {
    /// A candidate, from another replica. No fingerprint, and an absent peer is no obstacle.
    Election,
    /// A replica, from the candidate that asked it to.
    Prompted,
    /// A recovering replica, from its leader. `start` is its window from before any gap.
    Recovery { epoch: Epoch, start: Vec<Version> },
}

/// `Err` says why it cannot bring the replica in step.
type Verdict = Result<(), &'static str>;

#[derive(Clone)]
pub struct PeerSync {
    kind: SyncKind,
    peer: NodeId,
    requested: Vec<Version>,
}

/// Highest first.
pub(super) fn window(store: &Store, records: usize) -> Vec<Version> {
    let mut versions: Vec<_> = store.recent(records).map(|doc| doc.version).collect();
    versions.sort_unstable_by(|one, other| other.cmp(one));
    versions
}

/// The ends of a window may be reordered, so its thresholds lie a fifth of the way in.
fn high(window: &[Version]) -> Version {
    window[window.len() / 5]
}

fn low(window: &[Version]) -> Version {
    window[window.len() * 4 / 5]
}

impl PeerSync {
    pub fn start(kind: SyncKind, peer: NodeId, waiter: &mut Waiter, env: &Env, ctx: &mut Ctx) -> PeerSync {
        let sync = PeerSync { kind, peer, requested: Vec::new() };
        let request =
            SyncRequest::Versions { epoch: sync.epoch(), window: env.rules.recovery.num_records_to_keep };
        waiter.ask(peer, request, env.rules.replication.update_timeout, ctx);
        sync
    }

    fn epoch(&self) -> Option<Epoch> {
        if let SyncKind::Recovery { epoch, .. } = self.kind { Some(epoch) } else { None }
    }

    /// `None` while it awaits another reply.
    pub fn on_reply(
        &mut self,
        reply: Result<SyncReply, CallError>,
        waiter: &mut Waiter,
        core: &mut Core,
        env: &Env,
        ctx: &mut Ctx,
    ) -> Option<Verdict> {
        let is_election = matches!(self.kind, SyncKind::Election);
        let fingerprints = env.rules.recovery.fingerprint && !is_election;
        let store = &core.disk.store;
        Some(match reply {
            Ok(SyncReply::Versions(_, theirs))
                if fingerprints && theirs == store.fingerprint(Version::MAX) =>
            {
                Ok(())
            }
            Ok(SyncReply::Versions(theirs, _)) => match self.choose(&theirs, core, env) {
                Err(verdict) => verdict,
                Ok(versions) if versions.is_empty() && fingerprints => {
                    Err("nothing to fetch, yet the fingerprints differ")
                }
                Ok(versions) if versions.is_empty() => Ok(()),
                Ok(versions) => {
                    self.requested.clone_from(&versions);
                    let request = SyncRequest::Updates {
                        epoch: self.epoch(),
                        versions,
                        fingerprint_up_to: self.compared_up_to(env),
                    };
                    waiter.ask(self.peer, request, env.rules.replication.update_timeout, ctx);
                    return None;
                }
            },
            Ok(SyncReply::Updates(docs, _)) if docs.len() < self.requested.len() => {
                Err("the peer's log has moved on")
            }
            Ok(SyncReply::Updates(docs, theirs)) => {
                self.apply(docs, theirs, core, env, ctx);
                let differs = fingerprints && theirs != core.disk.store.fingerprint(self.compared_up_to(env));
                if differs { Err("the fingerprints differ") } else { Ok(()) }
            }
            Err(CallError::Refused) | Ok(SyncReply::NoSuchCore)
                if is_election && self.requested.is_empty() =>
            {
                Ok(())
            }
            // A candidate with no versions leads unless a peer is known to have some.
            _ if is_election && self.requested.is_empty() && store.recent(usize::MAX).next().is_none() => {
                Ok(())
            }
            _ => Err("the peer did not answer"),
        })
    }

    fn compared_up_to(&self, env: &Env) -> Version {
        match self.kind {
            SyncKind::Recovery { .. } if !env.rules.recovery.is_sync_classic => Version::MAX,
            _ => self.requested.iter().copied().max().unwrap_or(Version::MAX),
        }
    }

    /// The versions to fetch, or the verdict if the windows alone decide it.
    fn choose(&self, theirs: &[Version], core: &Core, env: &Env) -> Result<Vec<Version>, Verdict> {
        let rules = &env.rules.recovery;
        let mut held = window(&core.disk.store, rules.num_records_to_keep);
        let start = if let SyncKind::Recovery { start, .. } = &self.kind { Some(start) } else { None };
        if let Some(buffer) = core.buffer.as_ref().filter(|_| start.is_some() && rules.is_sync_classic) {
            // Solr then buffered in the log itself, so buffered updates count as held.
            held.extend(buffer.iter().map(|doc| doc.version));
            held.sort_unstable_by(|one, other| other.cmp(one));
            held.truncate(rules.num_records_to_keep);
        }
        let own = start.unwrap_or(&held);
        let is_classic = rules.is_sync_classic || start.is_none();
        match (own.first(), theirs.last()) {
            (_, None) if start.is_none() => return Err(Ok(())),
            (None, _) | (_, None) => return Err(Err("one of the logs is empty")),
            (Some(newest), _) if held.last().is_some_and(|oldest| newest < oldest) => {
                return Err(Err("too many updates have come since it started"));
            }
            (Some(newest), Some(their_oldest)) if !is_classic && newest < their_oldest => {
                return Err(Err("it is too far behind"));
            }
            _ if is_classic && high(own) < low(theirs) => return Err(Err("it is too far behind")),
            _ if is_classic && low(own) > high(theirs) => return Err(Ok(())),
            _ => {}
        }
        let own_low = low(own);
        held.extend(start.into_iter().flatten());
        held.sort_unstable();
        let is_too_old = |version: &Version| theirs.len() >= rules.num_records_to_keep && *version < own_low;
        if rules.use_range_versions && theirs.last().is_some_and(is_too_old) {
            return Ok(Vec::new());
        }
        Ok(theirs
            .iter()
            .copied()
            .filter(|version| !is_too_old(version) && held.binary_search(version).is_err())
            .collect())
    }

    /// A recovery adds the buffered updates that the leader's fingerprint covers.
    fn apply(&self, mut docs: Vec<Doc>, theirs: Fingerprint, core: &mut Core, env: &Env, ctx: &mut Ctx) {
        if let (SyncKind::Recovery { .. }, Some(buffer)) =
            (&self.kind, core.buffer.as_ref().filter(|_| env.rules.recovery.apply_buffered))
        {
            docs.extend(buffer.iter().filter(|doc| doc.version <= theirs.highest));
        }
        docs.sort_by_key(|doc| doc.version);
        docs.dedup_by_key(|doc| doc.version);
        docs.into_iter().for_each(|doc| core.disk.store.apply_if_newer(doc, "fetched by PeerSync", ctx));
        core.disk.store.end_request();
    }
}
