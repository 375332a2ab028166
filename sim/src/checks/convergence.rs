//! `replicas-converge` and `sites-converge`: copies that should end equal do.

use super::copies::Replica;
use super::{Evidence, Findings, Invariant};
use crate::operation::{Key, describe_value};

pub(super) fn check_replicas(evidence: &Evidence, findings: &mut Findings) {
    for replicas in evidence.copies.0.iter().flatten() {
        let mut active = replicas.iter().filter(|replica| replica.is_active);
        let Some(first) = active.next() else { continue };
        for other in active.filter(|other| other.contents != first.contents) {
            for &key in first.contents.keys().chain(other.contents.keys()) {
                compare(Invariant::ReplicasConverge, key, first, other, findings);
            }
        }
    }
}

pub(super) fn check_sites(evidence: &Evidence, findings: &mut Findings) {
    let Evidence { topology, copies, ledger, .. } = evidence;
    for link in &topology.links {
        for sender in topology.senders_over(link) {
            for &key in ledger.accounts(sender).keys() {
                for source in representatives(copies.of_key(topology, link.from, key)) {
                    for target in representatives(copies.of_key(topology, link.to, key)) {
                        compare(Invariant::SitesConverge, key, source, target, findings);
                    }
                }
            }
        }
    }
}

/// The copies that speak for a shard: those that claim to lead it, or else all that survive.
fn representatives(replicas: &[Replica]) -> impl Iterator<Item = &Replica> {
    let has_leader = replicas.iter().any(|replica| replica.leads);
    replicas.iter().filter(move |replica| replica.leads || !has_leader)
}

fn compare(invariant: Invariant, key: Key, one: &Replica, other: &Replica, findings: &mut Findings) {
    let (first, second) = (one.get(key), other.get(key));
    if first != second {
        findings.report(invariant, Some(key), || {
            format!(
                "{key} ends with {} on {} but {} on {}",
                describe_value(first),
                one.node,
                describe_value(second),
                other.node
            )
        });
    }
}
