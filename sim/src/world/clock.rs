//! A node's wall clock.

use crate::random::Random;
use crate::time::{Span, Time, WallTime};

/// What a perfect clock shows when the run starts.
const START_MICROS: i64 = 1_700_000_000_000_000;

#[derive(Clone)]
pub(super) struct WallClock {
    offset_micros: i64,
    drift_ppm: i64,
}

impl WallClock {
    pub fn new(max_offset: Span, max_drift_ppm: u64, random: &mut Random) -> WallClock {
        let mut either_way = |max: u64| random.below(2 * max + 1) as i64 - max as i64;
        WallClock { offset_micros: either_way(max_offset.as_micros()), drift_ppm: either_way(max_drift_ppm) }
    }

    pub fn jump(&mut self, micros: i64) {
        self.offset_micros += micros;
    }

    #[inline]
    pub fn read(&self, now: Time) -> WallTime {
        let now = now.0 as i64;
        let micros = START_MICROS + now + self.offset_micros + now / 1_000 * self.drift_ppm / 1_000;
        WallTime(micros.max(0) as u64 / 1_000)
    }
}
