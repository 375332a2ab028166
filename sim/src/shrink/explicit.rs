//! Writing down what one seed drew: its chaos as steps, and its times as numbers.

use super::draft::{Draft, Part, duration};
use super::edits::rate;
use super::lasting_of;
use crate::checks::Invariant;
use crate::model::Model;
use crate::scenario::Scenario;
use crate::script::{Action, DEFAULT_DURATION, Disruption, Lineage, Strike, Striker};
use crate::story::Trace;
use crate::time::{Span, Time};
use crate::topology::{NodeId, Topology};
use crate::world::{CutMode, Halt};
use toml::{Table, Value};

/// What becomes of the `expect` steps and `outcome`s that held. They describe the run with its bug,
/// so a file that keeps them may go on failing once that is fixed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Assertions {
    /// An `expect` becomes a wait as long as it took, and an operation may have any outcome.
    Dropped,
    Kept,
}

pub(super) fn draft<M: Model>(
    scenario: &Scenario<M>,
    lineage: &Lineage,
    trace: &Trace,
    invariant: Invariant,
    assertions: Assertions,
) -> Draft {
    let (plan, seen) = (scenario.plan(lineage.root), &trace.seen);
    let script = &plan.script;
    let mut keys = scenario.document.to_table();
    let mut take = |key| tables(keys.remove(key));
    let (step_tables, workload_tables) = (take("steps"), take("workloads"));
    keys.retain(|key, _| !["title", "description", "seeds", "duration", "chaos"].contains(&key));
    hold_to(invariant, &mut keys);

    let last_premise =
        seen.failed_step.as_ref().filter(|_| invariant == Invariant::Expectation).map(|step| step.index);
    let mut timed: Vec<(Time, Part)> = Vec::new();
    // A step that never fired, and any after it, had no part in the failure.
    let fired = step_tables.into_iter().zip(&script.steps).zip(&seen.step_times);
    for (index, ((mut keys, step), &at)) in fired.enumerate() {
        keys.retain(|key, _| key != "at" && key != "for");
        let mut start = step.at;
        // A delay would be counted from whichever of chaos's faults now comes before it.
        if script.chaos.is_some() && step.on.is_none() && keys.remove("after").is_some() {
            start = Some(at - seen.zero);
        }
        let is_premise = last_premise.is_some_and(|last| index <= last);
        match (&step.action, seen.step_ends.get(index)) {
            _ if is_premise || assertions == Assertions::Kept => {}
            (Action::Operate(_), _) => drop(keys.insert("outcome".to_owned(), "any".into())),
            (Action::Expect(_), Some(&end)) => {
                let has_alias = step.alias.is_some();
                keys.retain(|key, _| {
                    key == "on" || (has_alias && ["node", "as", "site", "shard"].contains(&key))
                });
                keys = [("do".to_owned(), "wait".into())].into_iter().chain(keys).collect();
                match step.on {
                    Some(_) => drop(keys.insert("after".to_owned(), duration(step.after + (end - at)))),
                    None => start = Some(end - seen.zero),
                }
            }
            _ => {}
        }
        timed.push((at, Part { keys, start, lasting: lasting_of(&step.action), fault: None, is_premise }));
    }
    for (index, strike) in seen.strikes.iter().enumerate().filter(|(_, strike)| strike.by == Striker::Chaos) {
        let lasting =
            strike.lasting.filter(|_| !matches!(strike.disruption, Disruption::Halt(Halt::Destroy)));
        for keys in step_keys(strike, &trace.topology) {
            let start = Some(strike.at - seen.zero);
            timed.push((strike.at, Part { keys, start, lasting, fault: Some(index + 1), is_premise: false }));
        }
    }
    timed.sort_by_key(|(at, _)| *at);

    let workloads = workload_tables.into_iter().zip(&script.workloads).map(|(mut keys, workload)| {
        keys.retain(|key, _| key != "from" && key != "until");
        let lasting = workload.until.map(|until| until - workload.from);
        let mut part = Part { keys, start: Some(workload.from), lasting, ..Part::default() };
        if lineage.thinning > 1 {
            part.keys.insert("rate".to_owned(), (rate(&part) / lineage.thinning as f64).into());
        }
        part
    });
    let ended = seen.load_ended.filter(|_| script.chaos.is_some()).map(|ended| ended - seen.zero);
    Draft {
        keys,
        duration: script
            .duration
            .or(script.steps.is_empty().then_some(DEFAULT_DURATION))
            .into_iter()
            .chain(ended)
            .min(),
        steps: timed.into_iter().map(|(_, step)| step).collect(),
        workloads: workloads.collect(),
    }
}

/// A list may also be written as its one element.
fn elements(value: Option<Value>) -> Vec<Value> {
    match value {
        Some(Value::Array(values)) => values,
        other => other.into_iter().collect(),
    }
}

fn tables(value: Option<Value>) -> Vec<Table> {
    elements(value).into_iter().filter_map(|value| value.as_table().cloned()).collect()
}

/// Rewrites `[check]` so that the file fails while `invariant` breaks, and can pass once it holds.
fn hold_to(invariant: Invariant, keys: &mut Table) {
    let mut check = tables(keys.remove("check")).pop().unwrap_or_default();
    // These, and other invariants in `also`, would fail a file that no longer has what they are about.
    let is_lag = invariant == Invariant::MaxLag;
    check.retain(|key, _| key != "reach" && key != "min_acknowledged" && (key != "max_lag" || is_lag));
    let mut excused =
        [elements(check.remove("expect_violation")), elements(check.remove("tolerate"))].concat();
    excused.retain(|name| {
        name.as_str().is_none_or(|name| !invariant.is_called(name) && !Invariant::MaxLag.is_called(name))
    });
    check.remove("also");
    let also = Vec::from_iter((!invariant.is_on_by_default()).then(|| Value::from(invariant.name())));
    let lists = [("also", also), ("tolerate", excused)].into_iter().filter(|(_, names)| !names.is_empty());
    check.extend(lists.map(|(key, names)| (key.to_owned(), names.into())));
    keys.extend((!check.is_empty()).then(|| ("check".to_owned(), check.into())));
}

/// The steps that inject what the strike did: one, but for a ring.
fn step_keys(strike: &Strike, topology: &Topology) -> Vec<Table> {
    let group = |nodes: &Vec<NodeId>| match nodes[..] {
        [node] => Value::from(topology.name(node)),
        _ => nodes.iter().map(|&node| topology.name(node)).collect::<Vec<_>>().into(),
    };
    let Strike { disruption, ref groups, .. } = *strike;
    let targets = match disruption {
        Disruption::Partition { .. } | Disruption::Shaped(..) => {
            let cuts = disruption.cuts(groups).into_iter();
            cuts.map(|sides| ("between", sides.iter().map(group).collect::<Vec<_>>().into())).collect()
        }
        Disruption::SiteOutage(_) => {
            vec![("site", topology.site(topology.node(groups[0][0]).site).name.as_str().into())]
        }
        _ => vec![("node", group(&groups[0]))],
    };
    let rejects = |mode| (mode == CutMode::Reject).then(|| ("mode", Value::from("reject")));
    let text = |span| duration(span).as_str().unwrap_or_default().to_owned();
    let manner = match disruption {
        Disruption::Partition { mode, one_way } => [rejects(mode), one_way.then(|| ("one_way", true.into()))],
        Disruption::Shaped(_, mode) | Disruption::Isolate(mode) | Disruption::SiteOutage(mode) => {
            [rejects(mode), None]
        }
        Disruption::Slow(extra) => {
            [Some(("latency", format!("{}..{}", text(extra.min), text(extra.max)).into())), None]
        }
        Disruption::Lossy { per_million } => [Some(("loss", (per_million as f64 / 1e6).into())), None],
        Disruption::Skew { micros } => {
            let by =
                format!("{}{}", if micros < 0 { "-" } else { "" }, text(Span::micros(micros.unsigned_abs())));
            [Some(("by", by.into())), None]
        }
        Disruption::Halt(_) | Disruption::Pause => [None, None],
    };
    let step = |target: (&str, Value)| {
        let pairs = [("do", disruption.kind().name().into()), target]
            .into_iter()
            .chain(manner.clone().into_iter().flatten());
        pairs.map(|(key, value)| (key.to_owned(), value)).collect()
    };
    targets.into_iter().map(step).collect()
}
