//! `max_unavailable`: a shard's longest time under load without an acknowledged write.

use super::{Evidence, Findings, Invariant};
use crate::operation::Outcome;
use crate::time::{Span, Time};
use crate::world::{Happening, Origin};
use std::collections::BTreeMap;

const IDLE: Span = Span::secs(5);

/// An outage runs from the first write sent after an acknowledgement to the next acknowledgement,
/// or, if none comes, to the last sign of load.
pub(super) fn check(evidence: &Evidence, most: Span, findings: &mut Findings) {
    let mut unanswered_since = BTreeMap::<_, Time>::new();
    let mut longest = None;
    let mut last_activity = Time::default();
    let load = evidence
        .history
        .happenings()
        .filter(|(_, entry)| entry.verb.changes_data() && entry.origin != Origin::Probe);
    for (happening, entry) in load {
        let shard = (entry.site, evidence.topology.site(entry.site).shard_of(entry.key));
        // A script that pauses between its writes is not load.
        if let (Happening::Invoked(_), Origin::Script) = (happening, entry.origin)
            && entry.invoked_at - last_activity > IDLE
        {
            unanswered_since.clear();
        }
        let (now, since) = match happening {
            Happening::Invoked(_) => {
                (entry.invoked_at, Some(*unanswered_since.entry(shard).or_insert(entry.invoked_at)))
            }
            Happening::Answered(_) if entry.outcome == Outcome::Acknowledged => {
                (entry.answered_at, unanswered_since.remove(&shard))
            }
            // A late failure of a write from before the outage says nothing about load during it.
            Happening::Answered(_) => (
                entry.answered_at,
                unanswered_since.get(&shard).copied().filter(|&since| since <= entry.invoked_at),
            ),
        };
        last_activity = now;
        longest = longest.max(since.map(|since| (now - since, since, shard)));
    }
    if let Some((outage, since, (site, shard))) = longest.filter(|longest| longest.0 > most) {
        findings.report(Invariant::MaxUnavailable, None, || {
            let (site, since) = (&evidence.topology.site(site).name, evidence.time(since));
            format!("{shard} of {site} acknowledged no write for {outage} from {since}; the bound is {most}")
        });
    }
}
