//! What CI needs of the command: shards, JUnit, signals, fresh seeds and the schema.

use crate::shell::{Finished, riftsim, riftsim_in, scenarios};
use serde_json::Value;
use std::fs;
use std::path::Path;
use tempfile::tempdir;

const CAMPAIGN: &str = "run solr-chaos xdr/failed-node-shipping --set duration=2m --seeds 3..13";

fn within(folder: &Path, line: &str) -> Finished {
    riftsim_in(folder, &shlex::split(line).unwrap())
}

fn summary(folder: &Path) -> Value {
    serde_json::from_str::<Value>(&fs::read_to_string(folder.join("summary.json")).unwrap()).unwrap()["scenarios"].take()
}

#[test]
fn merged_shards_are_exactly_the_single_machines_result() {
    let guided = "run solr-chaos --set cluster.preset=solr-6.6 --set duration=2m --seeds 20 --search guided";
    for (campaign, count) in [(CAMPAIGN, 3), (guided, 2), ("run stale-read --seeds 2", 3)] {
        let folder = tempdir().unwrap();
        let whole = within(folder.path(), &format!("{campaign} --out whole"));
        let shards: Vec<_> = (0..count).rev().map(|index| index.to_string()).collect();
        for shard in &shards {
            assert_ne!(
                within(folder.path(), &format!("{campaign} --shard {shard}/{count} --out {shard}")).code,
                2
            );
        }
        let merged = within(folder.path(), &format!("merge {} --out merged", shards.join(" ")));
        assert_eq!(merged.code, whole.code, "{}", merged.stderr);
        assert_eq!(summary(&folder.path().join("merged")), summary(&folder.path().join("whole")));
        for file in ["runs.csv", "links.csv", "report.html"] {
            let read = |name: &str| fs::read_to_string(folder.path().join(name).join(file)).unwrap();
            assert!(read("merged") == read("whole"), "{file} of {campaign}");
        }
    }
}

#[test]
fn only_merge_judges_the_conditions_of_the_whole_campaign() {
    let folder = tempdir().unwrap();
    let run = "run solr-chaos --set duration=10s --seeds 2 --set check.reach=link-down";
    assert_eq!(within(folder.path(), &format!("{run} --shard 0/1 --out 0")).code, 0);
    let merged = within(folder.path(), "merge 0 --out merged");
    assert!(merged.code == 1 && merged.stdout.contains("no run reached `link-down`"), "{}", merged.stdout);
}

#[test]
fn merge_refuses_what_is_not_one_whole_campaign() {
    let folder = tempdir().unwrap();
    for (out, options) in [
        ("first", "--seeds 4 --shard 0/2"),
        ("second", "--seeds 4 --shard 1/2"),
        ("cut", "--seeds 4 --shard 1/2"),
        ("thirds", "--seeds 4 --shard 1/3"),
        ("longer", "--seeds 6 --shard 1/2"),
        ("changed", "--seeds 4 --shard 1/2 --set settle=1h"),
        ("hasty", "--seeds 4 --shard 1/2 --set check={} --fail-fast"),
        ("plain", "--seeds 4"),
    ] {
        within(folder.path(), &format!("run without-lir {options} --out {out}"));
    }
    let rows = fs::read(folder.path().join("cut/runs.csv")).unwrap();
    fs::write(folder.path().join("cut/runs.csv"), &rows[..rows.len() - 3]).unwrap();
    for (folders, cause) in [
        ("first", "shard 1/2 is missing"),
        ("first second first", "both shard 0"),
        ("first thirds", "the number of shards"),
        ("first longer", "their seeds"),
        ("first changed", "--set"),
        ("first hasty", "stopped before its last seed"),
        ("first plain", "not the --out folder of a run with --shard"),
        ("first cut", "cut short or changed"),
    ] {
        let refused = within(folder.path(), &format!("merge {folders} --out merged"));
        assert!(refused.code == 2 && refused.stderr.contains(cause), "{folders}: {}", refused.stderr);
    }
    assert!(!folder.path().join("merged/summary.json").exists());
}

#[test]
fn junit_has_a_case_for_each_scenario_and_keeps_text_as_text() {
    let folder = tempdir().unwrap();
    let text = "title = \"<b>&\\u0001]]>\"\ncluster.preset = 'solr-8.7'\nsteps = [{ do = 'expect', node = 'n1', that = { running = false } }]";
    fs::write(folder.path().join("a&\"b.toml"), text).unwrap();
    riftsim_in(folder.path(), &["run", "a&\"b.toml", "min-rf", "--out", "out"]);
    let xml = fs::read_to_string(folder.path().join("out/junit.xml")).unwrap();
    let document = roxmltree::Document::parse(&xml).unwrap();
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let cases: Vec<_> =
        cases.map(|case| (case.attribute("name").unwrap(), case.first_element_child().unwrap())).collect();
    let outcomes: Vec<_> = cases.iter().map(|case| (case.0, case.1.tag_name().name())).collect();
    assert_eq!(outcomes, [("a&\"b", "failure"), ("solr/min-rf", "system-out")]);
    assert!(cases[0].1.text().unwrap().contains("<b>& ]]>"));
}

#[cfg(unix)]
#[test]
fn a_signal_keeps_the_finished_runs_and_is_no_pass() {
    use rustix::process::{Pid, Signal, kill_process};
    use std::io::BufRead;
    for signal in [Signal::INT, Signal::TERM] {
        let folder = tempdir().unwrap();
        fs::write(
            folder.path().join("calm.toml"),
            "seeds = 4_000_000_000\ncluster.preset = 'full'\nworkloads = [{}]",
        )
        .unwrap();
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_riftsim"));
        command
            .args(["run", "min-rf", "calm.toml", "--out", "out"])
            .current_dir(&folder)
            .stdout(std::process::Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut lines = std::io::BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(lines.next().unwrap().unwrap().starts_with("PASS"));
        // Twice, as `timeout` sends it.
        for _ in 0..2 {
            kill_process(Pid::from_child(&child), signal).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        assert_eq!(child.wait().unwrap().code(), Some(1));
        let calm = &summary(&folder.path().join("out"))[1];
        assert!(
            calm["runs"].as_u64() > Some(0) && calm["unmet"][0] == "the campaign was interrupted",
            "{calm}"
        );
        assert_eq!(fs::read_dir(folder.path().join("out")).unwrap().count(), 5);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_interrupted_sweep_keeps_its_rows_and_is_no_pass() {
    use rustix::process::{Pid, Signal, kill_process};
    let folder = tempdir().unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_riftsim"));
    command.args("sweep min-rf --vary settle=1h,2h --seeds 4000000000 --out out".split(' '));
    let child = command.current_dir(&folder).stdout(std::process::Stdio::piped()).spawn().unwrap();
    // It has no second thread until it watches for signals.
    while fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().count() < 2 {
        assert!(fs::read_link(format!("/proc/{}/exe", child.id())).is_ok(), "it has exited");
        std::thread::yield_now();
    }
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stdout).unwrap().contains("interrupted after"));
    assert_eq!(fs::read_to_string(folder.path().join("out/sweep.csv")).unwrap().lines().count(), 2);
}

#[test]
fn fresh_seeds_differ_and_are_printed_so_that_they_can_be_run_again() {
    let fresh = || scenarios("run min-rf --seeds fresh");
    let (one, other) = (fresh(), fresh());
    assert_ne!(one[0]["seeds"], other[0]["seeds"]);
    let range = format!("{}..{}", one[0]["seeds"][0], one[0]["seeds"][1]);
    assert_eq!(scenarios(&format!("run min-rf --seeds {range}")), one);
    assert!(riftsim(&format!("run min-rf --seeds {range}")).stdout.contains(&format!("seeds {range}")));
}

#[test]
fn the_schema_knows_the_settings_and_their_page_is_current() {
    let schema: Value = serde_json::from_str(&riftsim("schema").stdout).unwrap();
    let words = |key: &Value| key["anyOf"][0]["enum"].as_array().unwrap().clone();
    let site = &schema["definitions"]["site"]["properties"];
    assert!(words(&site["storage"]["properties"]["sync"]).contains(&"fsync".into()));
    assert!(words(&schema["properties"]["steps"]["items"]["properties"]["do"]).contains(&"power-off".into()));
    assert!(
        riftsim("schema --markdown").stdout == include_str!("../../docs/settings.md"),
        "run `just settings`"
    );
    assert!(riftsim("completions bash").stdout.contains("--fail-fast"));
}
