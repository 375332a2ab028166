//! The phi accrual failure detector, as Akka 2.3 computes it.

use riftsim_sim::{Span, Time};
use std::collections::VecDeque;

const SAMPLES_MAX: usize = 1_000;
const DEVIATION_MIN_MILLIS: f64 = 100.0;

#[derive(Clone, Copy)]
pub struct DetectorRules {
    pub threshold: f64,
    pub acceptable_pause: Span,
}

#[derive(Clone)]
pub struct Detector {
    last_heard: Time,
    intervals_millis: VecDeque<u64>,
    sum: u64,
    sum_of_squares: u64,
}

impl Detector {
    /// Begins with a heartbeat at `now`, and a history made up around the expected interval.
    pub fn new(now: Time, interval: Span) -> Detector {
        let mut detector =
            Detector { last_heard: now, intervals_millis: VecDeque::new(), sum: 0, sum_of_squares: 0 };
        detector.record(interval * 3 / 4);
        detector.record(interval * 5 / 4);
        detector
    }

    pub fn heartbeat(&mut self, now: Time, rules: DetectorRules) {
        // One long outage must not teach it to expect more.
        if self.is_available(now, rules) {
            self.record(now - self.last_heard);
        }
        self.last_heard = now;
    }

    #[inline]
    pub fn is_available(&self, now: Time, rules: DetectorRules) -> bool {
        let silence = now - self.last_heard;
        // Phi stays below 0.31 until the mean has passed, and the threshold is at least 1.
        silence <= rules.acceptable_pause || {
            let samples = self.intervals_millis.len() as f64;
            let mean = self.sum as f64 / samples;
            let deviation =
                libm::sqrt(self.sum_of_squares as f64 / samples - mean * mean).max(DEVIATION_MIN_MILLIS);
            phi(silence.as_millis() as f64, mean + rules.acceptable_pause.as_millis() as f64, deviation)
                < rules.threshold
        }
    }

    fn record(&mut self, interval: Span) {
        if self.intervals_millis.len() == SAMPLES_MAX
            && let Some(oldest) = self.intervals_millis.pop_front()
        {
            self.sum -= oldest;
            self.sum_of_squares -= oldest * oldest;
        }
        let millis = interval.as_millis();
        self.intervals_millis.push_back(millis);
        self.sum += millis;
        self.sum_of_squares += millis * millis;
    }
}

/// A logistic approximation of the normal distribution's tail.
fn phi(silence: f64, mean: f64, deviation: f64) -> f64 {
    let y = (silence - mean) / deviation;
    let e = libm::exp(-y * (1.5976 + 0.070566 * y * y));
    -libm::log10(if silence > mean { e / (1.0 + e) } else { 1.0 - 1.0 / (1.0 + e) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn phi_matches_akkas_formula() {
        let rows = [
            (0.0, 1000.0, 100.0, 0.0),
            (500.0, 1000.0, 100.0, 0.0),
            (1000.0, 1000.0, 100.0, std::f64::consts::LOG10_2),
            (1200.0, 1000.0, 100.0, 1.642828),
            (1400.0, 1000.0, 100.0, 4.736695),
            (1600.0, 1000.0, 100.0, 10.782601),
            (1700.0, 1000.0, 100.0, 15.368526),
            (2000.0, 1000.0, 250.0, 4.736695),
            (10.0, 0.0, 1.0, 37.584713),
            (4522.0, 4000.0, 100.0, 7.980831),
            (4523.0, 4000.0, 100.0, 8.012870),
        ];
        for (silence, mean, deviation, expected) in rows {
            assert!((phi(silence, mean, deviation) - expected).abs() < 1e-6, "after {silence} ms");
        }
    }

    #[test]
    fn steady_heartbeats_give_suspicion_after_4523_ms() {
        let rules = DetectorRules { threshold: 8.0, acceptable_pause: Span::secs(3) };
        let mut now = Time::default();
        let mut detector = Detector::new(now, Span::secs(1));
        for _ in 0..100 {
            now = now + Span::secs(1);
            detector.heartbeat(now, rules);
        }
        assert!(detector.is_available(now + Span::millis(4522), rules));
        assert!(!detector.is_available(now + Span::millis(4523), rules));
    }
}
