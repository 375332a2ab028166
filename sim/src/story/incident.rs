//! The story of a violation that no one write explains: what the nodes in question last did, and
//! what they keep doing.

use super::outline::Weight::{Background, Essential, Useful};
use super::outline::{Outline, Placed};
use super::shape;
use crate::checks::{Invariant, Violation};
use crate::time::{Span, Time};
use crate::topology::{NodeId, NodeKind};
use crate::world::{NETWORK_LAYER, Posture, RecordKind, Topic};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

const SUSPECTS_MAX: usize = 3;
const HABITS_MAX: usize = 4;

/// Returns the cause.
pub(super) fn tell(outline: &mut Outline, violation: &Violation) -> String {
    let (trace, clue, until) = (outline.trace, &violation.clue, outline.until);
    let suspects = suspects(outline, violation);
    let postures: Vec<_> = suspects
        .iter()
        .filter_map(|&node| Some((node, trace.posture(node, until + Span::micros(1))?)))
        .collect();
    let settled = postures.iter().map(|(_, posture)| posture.0).max().unwrap_or_default();
    let since = clue.since.unwrap_or(settled);
    let site = suspects.first().map(|&node| trace.topology.node(node).site);
    let is_near = |node: NodeId| Some(trace.topology.node(node).site) == site;

    if let Some(last) = outline.records().next_back() {
        for &(node, (taken, posture)) in &postures {
            let text = format!("has been {} since {}", describe(posture), trace.since_zero(*taken));
            outline.remark(Essential, last, node, text, None);
        }
    }
    let own = outline.records().filter(|record| {
        clue.write.is_some() && (record.kind, record.operation) == (RecordKind::Operation, clue.write)
    });
    outline.add(Essential, own);
    if violation.invariant == Invariant::Panic {
        outline
            .add(Essential, outline.records().filter(|record| record.layer != NETWORK_LAYER).rev().take(3));
    }

    // The faults that led here are the last before things stood still, and any since.
    let near = || trace.strikes().filter(|(_, strike)| strike.at <= until && strike.targets().any(is_near));
    let in_force =
        near().filter(|(_, strike)| strike.overlaps(since, if clue.until.is_some() { until } else { since }));
    outline.add_faults(Essential, in_force.map(|(fault, _)| fault).rev().take(3));
    outline.add_faults(
        Useful,
        near().filter(|(_, strike)| strike.at <= since).map(|(fault, _)| fault).rev().take(2),
    );
    outline.add_faults(Background, near().map(|(fault, _)| fault).rev().take(2));

    let elections = outline
        .records()
        .filter(|record| matches!(record.topic, Topic::Elected(_)) && record.node.is_some_and(is_near));
    outline.add(Useful, elections.rev().take(2));

    let mut habitual = None;
    for (rank, &node) in suspects.iter().enumerate() {
        for (recency, Habit { first, last, times }) in
            habits(outline, node, since).into_iter().take(HABITS_MAX).enumerate()
        {
            let weight = match (rank, recency) {
                (0, 0 | 1) | (_, 0) => Essential,
                (0, _) | (_, 1) => Useful,
                _ => Background,
            };
            let again = format!(" ({times} times, the last at {})", trace.since_zero(last.at));
            outline.add_with(weight, first, if times > 1 { &again } else { "" });
            if rank == 0 && times > 1 {
                habitual.get_or_insert_with(|| format!("; over and over: {}", shape(&first.text)));
            }
        }
    }
    let what = match (violation.invariant, &trace.seen.failed_step) {
        (Invariant::Panic, _) => return violation.detail.clone(),
        (Invariant::Expectation, Some(step)) => format!("step {} fails", step.index + 1),
        _ => shape(&violation.detail),
    };
    what + &habitual.unwrap_or_default()
}

fn describe(posture: &Posture) -> String {
    let article = if matches!(posture.word(), "leader" | "follower") { "a " } else { "" };
    format!("{article}{}{}", posture.word(), if posture.is_master { " and the master" } else { "" })
}

/// The nodes that the violation names; failing that, those that are not serving; failing that, any.
fn suspects(outline: &Outline, violation: &Violation) -> Vec<NodeId> {
    let trace = outline.trace;
    let data_nodes = trace.topology.nodes_where(|_, info| info.kind == NodeKind::Data);
    let is_ailing = |&node: &NodeId| {
        trace.posture(node, outline.until).is_some_and(|(_, posture)| posture.inactive_state().is_some())
    };
    let ailing = data_nodes.iter().copied().filter(is_ailing).collect();
    let mut choices = [violation.clue.nodes.clone(), ailing, data_nodes].into_iter();
    let mut suspects = choices.find(|nodes| !nodes.is_empty()).unwrap_or_default();
    suspects.truncate(SUSPECTS_MAX);
    suspects
}

/// Records of one node that differ only in their names and numbers.
struct Habit<'a> {
    first: Placed<'a>,
    last: Placed<'a>,
    times: usize,
}

/// What the node decided, and which of its calls failed, the most recent first. Repeats are counted
/// only from `since`.
fn habits<'a>(outline: &Outline<'a>, node: NodeId, since: Time) -> Vec<Habit<'a>> {
    let mut habits = IndexMap::<_, Habit, FxBuildHasher>::default();
    let is_telling = |record: &Placed| {
        let is_failed_call = record.kind == RecordKind::Failure && record.layer != NETWORK_LAYER;
        record.is_decision() || (is_failed_call && record.operation.is_none())
    };
    for record in outline.records().filter(|record| record.node == Some(node) && is_telling(record)) {
        let habit =
            habits.entry(shape(&record.text)).or_insert(Habit { first: record, last: record, times: 0 });
        if habit.first.at < since {
            (habit.first, habit.times) = (record, 0);
        }
        (habit.last, habit.times) = (record, habit.times + 1);
    }
    let mut habits: Vec<_> = habits.into_values().collect();
    // A call that failed only once says less than any decision.
    habits.sort_by_key(|habit| {
        (!habit.first.is_decision() && habit.times == 1, std::cmp::Reverse(habit.last.place))
    });
    habits
}
