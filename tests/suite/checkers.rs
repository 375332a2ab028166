//! Each invariant both ways: silent on a correct store under every fault, loud on a planted bug.

#[path = "../../examples/vault/model.rs"]
mod vault;

use crate::common::{assert_breaks, assert_passes, campaign};
use riftsim::{Invariant, Verdict};
use vault::Toy;

const CHAOS: &str = include_str!("../../examples/vault/chaos.toml");

#[test]
fn a_correct_store_breaks_nothing_under_every_fault() {
    let summary = assert_passes::<Toy>(CHAOS, &[]);
    assert!(summary.faults > 1_000 && summary.moments["leader-elected"] > 100, "{summary:#?}");
}

#[test]
fn each_planted_bug_breaks_its_invariant() {
    for (bug, invariant) in [
        ("sites.east.bug=ack-before-sync", Invariant::NoLostWrite),
        ("sites.east.bug=refuse-after-applying", Invariant::NoPhantomWrite),
        ("sites.east.bug=ignore-deletes", Invariant::NoResurrection),
        ("sites.east.bug=increment-twice", Invariant::NoDoubleApply),
        ("sites.east.bug=followers-keep-deleted", Invariant::ReplicasConverge),
        ("sites.west.bug=link-skips-deletes", Invariant::SitesConverge),
        ("sites.east.bug=leases-never-end", Invariant::Recovers),
        ("sites.east.bug=no-fencing", Invariant::SingleLeader),
        ("sites.east.bug=read-own-mirror", Invariant::NoStaleRead),
    ] {
        assert_breaks::<Toy>(CHAOS, &[bug], invariant);
    }
}

#[test]
fn invariants_that_are_off_by_default_stay_quiet() {
    assert_passes::<Toy>(CHAOS, &["sites.east.bug=read-own-mirror", "check.also=[]", "seeds=3"]);
}

#[test]
fn a_panic_fails_its_seed_and_the_campaign_goes_on() {
    let summary = campaign::<Toy>(CHAOS, &["sites.east.bug=panic", "seeds=3"]);
    let [breach] = &summary.violations[..] else { panic!("{summary:#?}") };
    assert_eq!((summary.verdict, breach.invariant, breach.runs), (Verdict::Fail, Invariant::Panic, 3));
    assert!(breach.detail.contains("the planted panic"), "{}", breach.detail);
}

#[test]
fn max_unavailable_bounds_the_longest_outage() {
    let text = r#"
        seeds = 3
        duration = "40s"
        steps = [{ do = "crash", node = "vault", at = "5s", for = "20s" }]
        cluster.preset = "vault"
        workloads = [{ rate = 50 }]
    "#;
    assert_passes::<Toy>(text, &["check.max_unavailable=23s"]);
    assert_breaks::<Toy>(text, &["check.max_unavailable=19s"], Invariant::MaxUnavailable);
}

#[test]
fn a_destroyed_sites_writes_are_judged_at_its_links_targets() {
    let text = r#"
        seeds = 3
        steps = [
          { do = "write", site = "east", keys = "1..5" },
          { do = "destroy", node = "east", after = "5s" },
        ]
        sites = { east.preset = "vault", west.preset = "vault" }
        links = [{ from = "east", to = "west", preset = "pull" }]
    "#;
    assert_passes::<Toy>(text, &[]);
    let too_soon = campaign::<Toy>(text, &["steps.1.after=0s", "links.0.latency=1s"]);
    assert_eq!(too_soon.violations[0].invariant, Invariant::NoLostWrite, "{too_soon:#?}");
}

#[test]
fn a_bound_on_lag_does_not_pass_when_the_link_points_the_wrong_way() {
    let text = r#"
        seeds = 1
        duration = "10s"
        sites = { east.preset = "solr-8.7", west.preset = "solr-8.7" }
        links = [{ from = "east", to = "west", preset = "xdr-4" }]
        workloads = [{ site = "east" }]
        check.max_lag = "1m"
    "#;
    assert_passes::<riftsim::Clusters>(text, &[]);
    let summary = campaign::<riftsim::Clusters>(text, &["workloads.0.site=west"]);
    assert_eq!(
        summary.unmet,
        ["`max-lag` had nothing to judge: no write was due to cross a link in any run"]
    );
}

#[test]
fn a_pass_must_mean_something() {
    let text = r#"
        seeds = 2
        duration = "10s"
        settle = "1m"
        cluster.preset = "vault"
        workloads = [{ rate = 10 }]
    "#;
    assert_passes::<Toy>(text, &["check.reach=['write-acknowledged']", "check.min_acknowledged=0.2"]);
    for (overrides, reason) in [
        ("check.reach=['leader-elected']", "no run reached `leader-elected`"),
        ("check.expect_violation=['no-lost-write']", "no run broke `no-lost-write`"),
        ("check.min_acknowledged=0.9", "below the minimum of 0.9"),
        ("steps=[{ do = 'wait', on = 'master-elected' }]", "fired in no run"),
        ("steps=[{ do = 'crash', node = 'vault' }]", "no workload operation was acknowledged"),
        ("chaos={ faults = ['crash'], every = '1h' }", "chaos injected no fault"),
        (
            "chaos={ faults = ['crash'], every = '1h' }; steps=[{ do = 'isolate', node = 'n3' }]",
            "chaos injected no fault",
        ),
        ("check.also=['no-stale-read']", "nothing was read"),
        ("check.also=['single-leader']; workloads.0.mix={ read = 1 }", "nothing was written"),
        ("check.also=['sites-converge']", "no write was due to cross"),
    ] {
        let summary = campaign::<Toy>(text, &overrides.split("; ").collect::<Vec<_>>());
        assert_eq!(summary.verdict, Verdict::Fail, "with {overrides}");
        assert!(summary.violations.is_empty() && summary.unmet[0].contains(reason), "{summary:#?}");
    }
}

#[test]
fn expected_and_tolerated_violations_are_reported_but_pass() {
    for standing in ["expect_violation", "tolerate"] {
        let allowance = format!("check.{standing}=['no-double-apply']");
        let summary = assert_passes::<Toy>(CHAOS, &["sites.east.bug=increment-twice", &allowance, "seeds=3"]);
        assert_eq!(summary.violations[0].invariant, Invariant::NoDoubleApply);
    }
}

#[test]
fn a_model_that_would_never_stop_fails_with_a_seed() {
    for (bug, cause) in
        [("spin", "without time advancing"), ("race", "it has had over"), ("flood", "are pending")]
    {
        let text = format!("seeds = 1\ncluster = {{ preset = 'vault', nodes = 1, bug = '{bug}' }}");
        let detail = crate::common::assert_breaks::<vault::Toy>(&text, &[], Invariant::Panic);
        assert!(detail.contains(cause), "{detail}");
    }
}
