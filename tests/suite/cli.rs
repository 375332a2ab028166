//! The command, as a shell or a CI job sees it.

use crate::shell::{assert_in_order, riftsim, riftsim_in, scenarios};
use serde_json::Value;

const FULL_CLUSTER: &str = "full/full-cluster";

#[test]
fn every_bundled_scenario_passes() {
    let finished = riftsim("run scenarios");
    assert_eq!((finished.code, finished.stderr.as_str()), (0, ""), "{}", finished.stdout);
}

#[test]
fn switching_off_a_mechanism_breaks_an_invariant_and_the_printed_command_reproduces_it() {
    for (scenario, switch, invariant) in [
        (FULL_CLUSTER, "sites.east.replication.lir=none", "no-lost-write"),
        (FULL_CLUSTER, "sites.east.storage.sync=none", "no-lost-write"),
        (FULL_CLUSTER, "links.0.window_shipping=false", "sites-converge"),
        ("solr-chaos", "cluster.storage.sync=flush --search guided", "no-lost-write"),
        ("xdr/failed-node-shipping", "links.0.failed_node_shipping=false", "sites-converge"),
    ] {
        let breach_in = |scenarios: Value| {
            assert_eq!(scenarios[0]["verdict"], "fail");
            let mut violations = scenarios[0]["violations"].as_array().unwrap().iter();
            violations.find(|breach| breach["invariant"] == invariant).expect(switch).clone()
        };
        let found = breach_in(scenarios(&format!("run {scenario} --seeds 20 --set {switch}")));
        let replay = found["replay"].as_str().unwrap().strip_prefix("riftsim ").unwrap();
        assert_eq!(breach_in(scenarios(replay))["detail"], found["detail"]);
        assert_eq!(riftsim(replay).code, 1);
    }
}

#[test]
fn results_are_the_same_across_processes_and_jobs() {
    let run = format!("run {FULL_CLUSTER} solr --seeds 12 --set settle=20m..30m");
    assert_eq!(scenarios(&format!("{run} --jobs 1")), scenarios(&format!("{run} --jobs 2")));
}

#[test]
fn tracing_changes_nothing_and_the_seed_changes_the_digest() {
    for name in [FULL_CLUSTER, "solr/solr-chaos --set cluster.preset=solr-8.7", "xdr/window-shipping"] {
        let untraced = scenarios(&format!("run {name} --seed 3"));
        assert_eq!(scenarios(&format!("replay {name} --seed 3 --trace")), untraced);
        assert_ne!(scenarios(&format!("run {name} --seed 4"))[0]["digest"], untraced[0]["digest"]);
    }
}

#[test]
fn a_known_bug_passes_as_a_campaign_and_fails_as_one_run() {
    assert_eq!(riftsim("run solr/without-lir --seeds 3..3").code, 0);
    assert_eq!(riftsim("run solr/without-lir --seed 3").code, 1);
}

#[test]
fn the_trace_tells_the_story_of_a_lost_write() {
    let trace = riftsim("replay solr/without-lir --seed 0 --trace").stdout;
    assert_in_order(
        &trace,
        &[
            "partition n1 | n2, reject",
            "rejected on the way to n2",
            "write #3: acknowledged",
            "crash n1",
            "leader-elected",
            "full-replication",
            "erased #3 on key 4",
            "no-lost-write broke",
        ],
    );
}

#[test]
fn out_holds_the_summary_and_a_row_for_each_run_with_names_kept_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let name = "=1+1 'it''s'.toml";
    std::fs::write(folder.path().join(name), riftsim("show without-lir").stdout).unwrap();

    let finished = riftsim_in(folder.path(), &["run", name, "--seeds", "5..7", "--out", "results/new"]);

    assert_eq!(finished.code, 0, "{}", finished.stderr);
    let results = folder.path().join("results/new");
    let rows: Vec<_> =
        csv::Reader::from_path(results.join("runs.csv")).unwrap().records().map(Result::unwrap).collect();
    let cells: Vec<_> = rows.iter().map(|row| [&row[0], &row[1], &row[2]]).collect();
    assert_eq!(cells, ["5", "6", "7"].map(|seed| ["'=1+1 'it''s'", seed, "no-lost-write"]));
    let summary: Value =
        serde_json::from_slice(&std::fs::read(results.join("summary.json")).unwrap()).unwrap();
    assert_eq!((&summary["format"], &summary["scenarios"][0]["writes"]["lost"]), (&1.into(), &3.into()));
    let replay = shlex::split(summary["scenarios"][0]["violations"][0]["replay"].as_str().unwrap()).unwrap();
    assert_eq!(riftsim_in(folder.path(), &replay[1..]).code, 1);
}

#[test]
fn a_campaign_can_stop_at_a_failure_or_when_time_is_up() {
    let failing = scenarios("run solr/without-lir --set check.expect_violation=[] --fail-fast");
    assert_eq!(failing[0]["runs"], 1);
    let timed = scenarios("run solr/without-lir --seeds 100.. --for 50ms");
    assert_eq!(timed[0]["violations"][0]["first_seed"], 100);
}

#[test]
fn bad_input_exits_2_before_anything_runs() {
    for (line, complaint) in [
        ("run solr/without-lir Cargo.toml", "Cargo.toml:1:"),
        ("run solr/without-lri", "did you mean `solr/without-lir`?"),
        ("run full-cluster.toml", "is not a file"),
        ("run src", "has no .toml files"),
        ("run solr --seeds 0", "at least one seed"),
        ("run solr --seeds 5..", "needs --for"),
        ("run solr --out Cargo.toml", "cannot write results"),
        ("replay solr --seed 1", "replay takes one"),
        ("validate solr --set cluster.nodes=x", "whole number"),
        ("replay without-lir --seed 0 --node n1", "--trace"),
        ("replay without-lir --seed 0 --trace --node n11", "did you mean `n1`?"),
        ("replay without-lir --seed 0 --trace --layer elction", "did you mean `election`?"),
        ("replay without-lir --seed 0 --trace --key 999", "touches the key `999`"),
        ("replay without-lir --seed 0 --trace --from 2s --until 1s", "later than --until"),
        ("replay without-lir --seed 0 --html src", "not an ordinary file"),
        ("replay without-lir --seed 0 --html absent/mine.toml", "to a .toml file"),
        ("run solr-8.7", "is a preset"),
        ("shrink without-lir --seed 0 --out no/such/folder.toml", "cannot write results"),
        ("sweep without-lir --vary cluster.nodes", "expected KEY=A,B"),
        ("sweep without-lir --vary cluster.nodes=2,", "a value is missing"),
        ("sweep without-lir --vary cluster.nodes=2,x", "whole number"),
        ("sweep without-lir --vary cluster.nodes=2 --vary cluster.nodes=3", "twice"),
        ("sweep without-lir --vary cluster.nodes=2 --seeds 3..", "needs an end"),
        ("show xdr-5", "did you mean `xdr-4`?"),
    ] {
        let finished = riftsim(line);
        assert_eq!((finished.code, finished.stdout.as_str()), (2, ""), "{line}");
        assert!(finished.stderr.contains(complaint), "{line}: {}", finished.stderr);
    }
}

#[test]
fn everything_listed_can_be_shown() {
    let list = riftsim("list").stdout;
    let names: Vec<_> = list.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(names.contains(&FULL_CLUSTER) && names.contains(&"xdr-hardened"), "{list}");
    for name in names {
        assert!(riftsim(&format!("show {name}")).stdout.contains(" = "), "{name}");
    }
    assert!(
        riftsim("show full").stdout.contains("session_timeout = \"30s\""),
        "inherited settings are shown too"
    );
}
