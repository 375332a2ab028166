//! The model against a real ZooKeeper server. `.ci/zookeeper-conformance` installs one and runs these.

mod client;
mod coverage;
mod daemon;
mod jute;
mod layout;
mod lockstep;
mod requests;
mod steps;

use super::granted_timeout;
use client::Client;
use coverage::Coverage;
use daemon::Daemon;
use lockstep::Lockstep;
use riftsim_sim::Span;
use steps::Steps;

const SEQUENCES: u64 = 300;
const STEPS_IN_SEQUENCE: usize = 100;
const TICK_TIME: Span = Span::millis(20);
/// Outlasts any stall of a loaded machine, so that only the sessions meant to expire do.
const LONG_TIMEOUT: Span = Span::secs(600);

#[test]
#[ignore = "needs a real ZooKeeper"]
fn random_sequences_give_the_same_results_and_watch_events() {
    let daemon = Daemon::start(TICK_TIME, Some(LONG_TIMEOUT));
    let mut coverage = Coverage::default();
    for seed in 0..SEQUENCES {
        let mut steps = Steps::new(seed);
        let mut lockstep = Lockstep::new(daemon.address(), seed, &mut coverage);
        for _ in 0..STEPS_IN_SEQUENCE {
            let (client, step) = steps.next(lockstep.model());
            lockstep.take(client, step);
        }
        lockstep.finish();
    }
    println!("{coverage}");
    coverage.assert_complete();
    coverage.assert_expiries_were_punctual();
}

#[test]
#[ignore = "needs a real ZooKeeper"]
fn the_same_timeouts_are_granted() {
    let tick_time = Span::secs(2);
    let daemon = Daemon::start(tick_time, None);
    for asked in [1, 3_999, 4_000, 4_001, 15_500, 39_999, 40_000, 40_001, 600_000].map(Span::millis) {
        let client = Client::open(daemon.address(), asked).expect("a session opens");
        assert_eq!(granted_timeout(asked, tick_time), client.timeout, "having asked for {asked}");
    }
}
