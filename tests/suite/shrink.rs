//! `shrink`, from a failing seed to a regression test.

use crate::shell::{breach, riftsim, scenarios};
use std::fs;

/// Shrinks the first seed that breaks the invariant. Returns the file, and how many of its 100 seeds fail.
fn shrink_first_failure(scenario: &str, invariant: &str, fix: &str) -> (String, u64) {
    let found = scenarios(&format!("run {scenario} --seeds 10"));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("small.toml");
    let (seed, file) =
        (&breach(&found, invariant)["first_seed"], shlex::try_quote(path.to_str().unwrap()).unwrap());

    let shrunk = riftsim(&format!("shrink {scenario} --seed {seed} --invariant {invariant} --out {file}"));

    assert_eq!(shrunk.code, 0, "{}", shrunk.stderr);
    let rerun = scenarios(&format!("run {file}"));
    let broken = breach(&rerun, invariant);
    assert_eq!((&rerun[0]["verdict"], &broken["standing"]), (&"fail".into(), &"unexpected".into()));
    assert!(shrunk.stdout.contains(&format!("on {} of 100 seeds", broken["runs"])), "{}", shrunk.stdout);
    let fixed = riftsim(&format!("run {file} --seeds 10 --set {fix}"));
    assert_eq!(fixed.code, 0, "with the bug fixed, the file should pass: {}{}", fixed.stdout, fixed.stderr);
    (fs::read_to_string(path).unwrap(), broken["runs"].as_u64().unwrap())
}

#[test]
fn chaos_becomes_a_few_steps_that_fail_on_most_seeds() {
    let chaos =
        "solr-chaos --set cluster.preset=solr-6.6 --set duration=3m --set \"chaos.faults=['isolate']\"";
    let (file, failing) = shrink_first_failure(chaos, "no-lost-write", "cluster.preset=solr-hardened");
    assert!(!file.contains("[chaos]") && file.contains("solr-6.6"), "{file}");
    assert!((1..=4).contains(&file.matches("do = ").count()) && failing > 50, "{failing} fail:\n{file}");
}

#[test]
fn an_expected_violation_becomes_a_failure() {
    let (file, failing) = shrink_first_failure(
        "without-lir",
        "no-lost-write",
        "cluster.preset=solr-hardened --set cluster.replication.lir=terms",
    );
    assert!(!file.contains("expect_violation") && !file.contains("5..200"), "{file}");
    assert!(failing > 50, "{failing} fail:\n{file}");
}

#[test]
fn a_failing_expectation_keeps_the_steps_that_it_rests_on() {
    let (file, _) = shrink_first_failure("lir-race", "expectation", "cluster.replication.lir=terms");
    assert_eq!(file.matches("do = ").count(), 6, "{file}");
}

#[test]
fn it_gives_the_same_file_each_time_and_spoils_nothing_when_it_refuses() {
    let folder = tempfile::tempdir().unwrap();
    let original = riftsim("show missed-update").stdout;
    fs::write(folder.path().join("bug.toml"), &original).unwrap();
    let shrink = |rest: &str| {
        crate::shell::riftsim_in(
            folder.path(),
            &shlex::split(&format!("shrink bug.toml --seed 0 {rest}")).unwrap(),
        )
    };
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();

    assert_eq!((shrink("--out one.toml").code, shrink("--out two.toml").code), (0, 0));
    fs::write(folder.path().join("draft.toml"), "[cluster]\npreset = ").unwrap();
    for (rest, complaint) in [
        ("--out ./bug.toml", "the scenario itself"),
        ("--out draft.toml", "did not write"),
        ("--out one.toml --set cluster.replication.lir=terms", "it breaks no invariant"),
        ("--out three.toml --invariant recovers", "it breaks only replicas-converge"),
    ] {
        let refused = shrink(rest);
        assert!(refused.code == 2 && refused.stderr.contains(complaint), "{rest}: {}", refused.stderr);
    }

    assert_eq!((read("bug.toml"), read("one.toml")), (original, read("two.toml")));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 4);
}
