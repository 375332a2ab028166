//! Ctrl-C and SIGTERM.

use signal_hook::{consts::TERM_SIGNALS, flag};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{io, thread};

/// `timeout` signals a process and then its group, and the two must count as one.
const GRACE: Duration = Duration::from_secs(1);

/// The first signal asks the command to wind up. One that comes later ends the process.
pub struct Interruption(Arc<AtomicBool>);

impl Interruption {
    pub fn watch() -> io::Result<Interruption> {
        let [has_come, is_fatal] = [Arc::<AtomicBool>::default(), Arc::default()];
        for &signal in TERM_SIGNALS {
            flag::register_conditional_default(signal, Arc::clone(&is_fatal))?;
            flag::register(signal, Arc::clone(&has_come))?;
        }
        let watched = Interruption(Arc::clone(&has_come));
        thread::Builder::new().spawn(move || {
            while !watched.has_come() {
                thread::sleep(GRACE / 10);
            }
            thread::sleep(GRACE);
            is_fatal.store(true, Ordering::Relaxed);
        })?;
        Ok(Interruption(has_come))
    }

    pub fn has_come(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
