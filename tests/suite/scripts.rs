//! Steps, roles and expectations mean what the manual says.

use crate::common::{assert_breaks, assert_passes, parse};
use riftsim::{Clusters, Invariant, RecordKind};

fn scenario(steps: &str) -> String {
    format!("seeds = 4\ncluster = {{ preset = 'full', nodes = 5, shards = 2 }}\nsteps = [{steps}]")
}

/// The faults of one run, each with its time.
fn faults(text: &str, seed: u64) -> Vec<(f64, String)> {
    let (_, trace) = parse::<Clusters>(text, &[]).run_traced(seed);
    let faults = trace.records.iter().filter(|record| record.kind == RecordKind::Fault);
    faults.map(|record| (trace.time(record).as_secs_f64(), trace.text(record))).collect()
}

#[test]
fn each_expectation_can_hold_and_can_fail() {
    for (node, holds, fails) in [
        ("'n1'", "leads = true", "leads = false"),
        ("'n1'", "state = { not = 'down' }", "state = { not = ['down', 'active'] }"),
        ("'all'", "state = { any_of = ['down', 'active'] }", "state = { any_of = ['down', 'recovering'] }"),
        ("'n2'", "count = { min = 4, max = 4 }", "count = { min = 5 }"),
        ("'n1'", "count = 2", "count = { max = 1 }"),
        ("'all'", "master = 'leader'", "master = 'none'"),
        ("'all'", "has = '1..4'", "has = '1..5'"),
        ("'all'", "lacks = [5, '7..9']", "lacks = 4"),
        ("'n4'", "has = 2", "has = 1"),
        ("'n5'", "running = true", "state = 'active'"),
        ("'all'", "members = 5", "backlog = 0"),
    ] {
        let with = |fact| {
            scenario(&format!(
                "{{ do = 'write', keys = '1..4' }}, {{ do = 'expect', node = {node}, that = {{ {fact} }} }}"
            ))
        };
        assert_passes::<Clusters>(&with(holds), &["seeds=1"]);
        assert_breaks::<Clusters>(&with(fails), &["seeds=1"], Invariant::Expectation);
    }
}

#[test]
fn a_stopped_node_has_only_running() {
    let with = |fact| {
        scenario(&format!(
            "{{ do = 'crash', node = 'n3' }}, {{ do = 'expect', node = 'n3', that = {{ {fact} }} }}"
        ))
    };
    assert_passes::<Clusters>(&with("running = false"), &[]);
    for fact in ["running = true", "leads = false", "lacks = 1", "state = { not = 'active' }"] {
        assert_breaks::<Clusters>(&with(fact), &[], Invariant::Expectation);
    }
}

#[test]
fn throughout_notices_a_lapse_between_its_ends() {
    let text = scenario(
        "{ do = 'pause', node = 'n3', for = '8s' }, { do = 'write', keys = 1 },
         { do = 'expect', node = 'n3', that = { state = 'active' }, throughout = '2m' }",
    );
    let detail = assert_breaks::<Clusters>(&text, &[], Invariant::Expectation);
    assert!(detail.contains("step 3 (expect, line 4)"), "{detail}");
}

#[test]
fn an_outcome_is_an_expectation() {
    let text =
        scenario("{ do = 'crash', node = 'n5' }, { do = 'write', keys = 1, via = 'n5', outcome = 'fail' }");
    assert_passes::<Clusters>(&text, &[]);
    assert_breaks::<Clusters>(&text, &["steps.1.outcome=ok"], Invariant::Expectation);
    assert_breaks::<Clusters>(&text, &["steps.1.via=n4"], Invariant::Expectation);
}

#[test]
fn waits_add_up_and_for_does_not_hold_up_the_script() {
    let text = scenario(
        "{ do = 'skew', node = 'n1', by = '1s', at = '10s', after = '2s', for = '1m' },
         { do = 'skew', node = 'n2', by = '1s', after = '3s' },
         { do = 'skew', node = 'n3', by = '1s', at = '1s' }",
    );
    let times: Vec<_> = faults(&text, 0).iter().map(|fault| fault.0).collect();
    assert_eq!(times, [12.0, 15.0, 15.0, 72.0, 72.0, 72.0]);
}

#[test]
fn roles_are_resolved_when_the_step_fires_and_never_pick_a_node_twice() {
    let text = scenario(
        "{ do = 'partition', between = ['follower', 'follower'], shard = 2, for = '1s' },
         { do = 'stop', node = 'leader', after = '5s' },
         { do = 'pause', node = 'it', on = 'leader-elected' }",
    );
    for seed in 0..4 {
        let faults = faults(&text, seed);
        assert!(faults[0].1.contains("n3 | n4") || faults[0].1.contains("n4 | n3"), "{faults:?}");
        assert_eq!([&faults[2].1, &faults[3].1], ["fault 2: stop n1", "fault 3: pause n2"]);
    }
}

#[test]
fn a_range_is_drawn_for_each_seed() {
    let text = scenario("{ do = 'pause', node = 'n5', at = '10s..20s' }");
    let times: Vec<_> = (0..5).map(|seed| faults(&text, seed)[0].0).collect();
    assert!(
        times.iter().all(|time| (10.0..=20.0).contains(time)) && times.iter().any(|&time| time != times[0]),
        "{times:?}"
    );
}

#[test]
fn chaos_keeps_to_max_down() {
    let text = "cluster = { preset = 'solr-hardened', nodes = 5 }\nchaos = { faults = ['crash'], every = '1s', max_down = 2 }";
    let (mut down, mut most) = (0, 0);
    for (_, fault) in faults(text, 1) {
        let nodes = (1..=5).filter(|number| fault.contains(&format!("n{number}"))).count() as i32;
        down += if fault.contains("ends") { -nodes } else { nodes };
        most = most.max(down);
    }
    assert_eq!((down, most), (0, 2));
}

#[test]
fn a_workload_keeps_to_its_rate_and_its_hours() {
    let text =
        "seeds = 4\ncluster.preset = 'solr-8.7'\nworkloads = [{ rate = 100, from = '10s', until = '20s' }]";
    let attempted = assert_passes::<Clusters>(text, &[]).writes.attempted;
    assert!((3_800..4_200).contains(&attempted), "{attempted}");
}

#[test]
fn a_short_fault_does_not_end_a_longer_one() {
    for fault in ["crash", "pause"] {
        let steps = format!(
            "{{ do = '{fault}', node = 'n5', for = '5m' }}, {{ do = '{fault}', node = 'n5', for = '1s' }},
             {{ do = 'write', keys = 1, via = 'n5', after = '1m', outcome = 'fail' }}"
        );
        assert_passes::<Clusters>(&scenario(&steps), &["seeds=1"]);
    }
}

#[test]
fn a_node_paused_before_it_boots_waits_until_it_is_resumed() {
    let steps = "{ do = 'pause', node = 'n3' }, { do = 'expect', node = 'n3', that = { running = false }, throughout = '1m' },
                 { do = 'resume', node = 'n3' }, { do = 'expect', node = 'n3', that = { running = true } }";
    assert_passes::<Clusters>(&scenario(steps), &["cold_start=true"]);
}

#[test]
fn it_with_a_site_waits_for_that_sites_moment() {
    let text = "sites = { east.preset = 'solr-hardened', west.preset = 'solr-hardened' }
        steps = [{ do = 'crash', node = 'west.n1' }, { do = 'stop', node = 'east.n1' }, { do = 'pause', node = 'west.it', on = 'leader-elected' }]";
    assert_eq!(faults(text, 0)[2].1, "fault 3: pause west.n2");
}

#[test]
fn neither_a_destroyed_client_nor_an_idle_script_is_an_outage() {
    let steps = "{ do = 'crash', node = 'n5' }, { do = 'write', keys = 1, via = 'n5', outcome = 'fail' },
                 { do = 'write', keys = 1, after = '10m' }, { do = 'destroy', node = 'c1' }";
    assert_passes::<Clusters>(&scenario(steps), &["check.max_unavailable=5s", "seeds=1"]);
}

#[test]
fn a_workload_keeps_a_rate_whose_interval_is_no_whole_microsecond() {
    let text = "duration = '10ms'\ncluster.preset = 'solr-8.7'\nworkloads = [{ rate = 600_000 }]";
    let attempted = parse::<Clusters>(text, &[]).run(0).writes.attempted;
    assert!((5_700..6_300).contains(&attempted), "{attempted}");
}
