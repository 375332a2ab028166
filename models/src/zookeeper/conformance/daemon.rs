//! A real server from Debian's `zookeeper` package, for as long as a test needs it.

use super::client::Client;
use riftsim_sim::Span;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::{Child, Command};
use std::time::Duration;
use tempfile::TempDir;

const CLASS_PATH: &str = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar";

pub struct Daemon {
    process: Child,
    address: SocketAddr,
    folder: TempDir,
}

impl Daemon {
    /// `max_timeout` replaces the usual limit of 20 ticks.
    pub fn start(tick_time: Span, max_timeout: Option<Span>) -> Daemon {
        let folder = TempDir::new().expect("a temporary folder");
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .and_then(|listener| listener.local_addr())
            .expect("a free port");
        let mut settings = vec![
            format!("dataDir={}", folder.path().join("data").display()),
            format!("clientPortAddress={}", address.ip()),
            format!("clientPort={}", address.port()),
            format!("tickTime={}", tick_time.as_millis()),
            "admin.enableServer=false".to_owned(),
            "forceSync=no".to_owned(),
            // Keeps the sweep of idle connections away, so that a hang-up always means an expiry.
            format!("nio.sessionlessCnxnTimeout={}", i32::MAX),
        ];
        settings.extend(max_timeout.map(|timeout| format!("maxSessionTimeout={}", timeout.as_millis())));
        let config = folder.path().join("zoo.cfg");
        fs::write(&config, settings.join("\n")).expect("the folder is writable");
        let log = File::create(folder.path().join("log")).expect("the folder is writable");
        let process = Command::new("java")
            .args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"])
            .args(["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", CLASS_PATH])
            .arg("org.apache.zookeeper.server.ZooKeeperServerMain")
            .arg(config)
            .stdout(log.try_clone().expect("a second handle on the log"))
            .stderr(log)
            .spawn()
            .expect("Java is installed; .ci/zookeeper-conformance sees to that");
        let mut daemon = Daemon { process, address, folder };
        daemon.wait_until_serving();
        daemon
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    fn wait_until_serving(&mut self) {
        for _ in 0..600 {
            std::thread::sleep(Duration::from_millis(100));
            if self.process.try_wait().expect("the process is ours").is_some() {
                break;
            }
            if Client::is_serving(self.address) {
                return;
            }
        }
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        panic!("ZooKeeper did not start:\n{log}");
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // It may have exited already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
