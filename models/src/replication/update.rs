//! What a leader decides about a request before applying it: its document, and who gets it.

use super::Targets;
use super::request::{Answer, Expected, Merge, Request};
use crate::solr::{Core, Env, RankSet, ReplicaState};
use crate::storage::{Body, Doc, DocId, Slot, Version};
use riftsim_sim::Verb;

#[derive(Clone, Copy, Debug)]
pub struct Recipients {
    pub forwarded: RankSet,
    /// Those whose term must fall if the write goes ahead without them.
    pub skipped: RankSet,
}

impl Recipients {
    #[inline]
    pub fn choose(core: &Core, env: &Env) -> Recipients {
        let by_state = env.rules.replication.targets == Targets::PublishedState;
        let terms = core.terms.current().filter(|_| env.rules.uses_terms());
        let forwarded = core.peers(env).filter(|peer| {
            let is_behind = terms.is_some_and(|terms| terms.term(peer.rank) < terms.term(core.rank));
            env.is_live(peer.node) && !is_behind && !(by_state && peer.state == ReplicaState::Down)
        });
        let forwarded = forwarded.map(|peer| peer.rank).collect();
        // One that is behind will fetch this write when it recovers. Listing it anyway, as Solr
        // does, undoes a recovery that starts while the write is in flight.
        let listed = core.peers(env).filter(|_| by_state).map(|peer| peer.rank).collect();
        let level = terms.map(|terms| terms.level_with(core.rank)).unwrap_or_default();
        Recipients { forwarded, skipped: level.union(listed).without(forwarded) }
    }
}

/// The document that a request leaves, less its version; or the answer, if there is nothing to do.
#[inline]
pub(super) fn document(request: Request, stable: Version, core: &Core, env: &Env) -> Result<Doc, Answer> {
    let held = |id| core.disk.store.get(id).copied();
    let next_generation = |held: Option<Doc>| held.map_or(1, |held| held.generation + 1);
    let new = |key, slot, body, held| Doc {
        key,
        slot,
        body,
        operation: request.operation(),
        version: Version::default(),
        generation: next_generation(held),
        origin: env.site_id,
    };
    match request {
        Request::Client { verb, key, options, .. } => {
            let slot = if verb == Verb::Increment { env.rules.slot } else { Slot::SHARED };
            let held = held(DocId(key, slot));
            let present = held.filter(|held| held.body != Body::Deleted).map(|held| held.version);
            let is_as_expected = match options.expected {
                Expected::Anything => true,
                Expected::Present => present.is_some(),
                Expected::Absent => present.is_none(),
                Expected::Version(version) => present == Some(version),
            };
            let body = match (verb, held.map(|held| held.body)) {
                (Verb::Increment, Some(Body::Count(count))) => Body::Count(count + 1),
                (Verb::Increment, _) => Body::Count(1),
                (Verb::Delete, _) => Body::Deleted,
                _ => Body::Written,
            };
            if is_as_expected { Ok(new(key, slot, body, held)) } else { Err(Answer::Conflict) }
        }
        Request::Query { first, last, .. } => Ok(new(first, Slot::SHARED, Body::Query { last }, None)),
        Request::Shipped(doc, Merge::Overwrite) => {
            Ok(Doc { generation: next_generation(held(doc.id())), ..doc })
        }
        Request::Shipped(doc, Merge::ByStamp) => {
            match held(doc.id()).filter(|held| held.stamp() >= doc.stamp()) {
                // The winner could still be rolled back, so it is written again before answering.
                Some(held) if held.version > stable => Ok(held),
                Some(_) => Err(Answer::Done),
                None => Ok(doc),
            }
        }
    }
}
