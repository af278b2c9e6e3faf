//! An HTTP client for blocking code, whose every wait ends with the stop signal or a time limit.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use reqwest::{Client, Url};
use tokio::net::unix::pipe::Receiver;
use tokio::runtime::Runtime;

use crate::process::{Ending, Stop};

pub struct Net {
    pub client: Client,
    runtime: Option<Runtime>,
}

impl Net {
    /// A client for the server of `url`.
    pub fn new(url: &Url) -> Result<Self> {
        #[allow(deprecated, reason = "it only lacks post-quantum key exchange, and builds without CMake")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut client = Client::builder()
            .user_agent(concat!("visidog/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(30))
            // A redirect would carry the key to another host.
            .redirect(reqwest::redirect::Policy::none())
            // Nothing looks after an idle connection while a tool runs.
            .pool_max_idle_per_host(0);
        if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            client = client.no_proxy();
            if url.scheme() == "http" {
                // Loading the system's certificates takes time, and fails where there are none.
                client = client.tls_certs_only([]);
            }
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Net { client: client.build().context("cannot set up HTTPS")?, runtime: Some(runtime) })
    }

    /// What `work` gives, or what cut it short.
    pub fn wait<T>(&self, stop: &Stop, ends: Instant, work: impl Future<Output = T>) -> Result<T, Ending> {
        let stopped = async {
            match stop.as_fd().try_clone_to_owned().and_then(Receiver::from_owned_fd_unchecked) {
                Ok(bell) => drop(bell.readable().await),
                Err(_) => std::future::pending().await,
            }
        };
        self.runtime.as_ref().ok_or(Ending::Stopped)?.block_on(async {
            tokio::select! {
                biased;
                () = stopped => Err(Ending::Stopped),
                () = tokio::time::sleep_until(ends.into()) => Err(Ending::TimedOut),
                done = work => Ok(done),
            }
        })
    }
}

impl Drop for Net {
    /// A plain drop would wait for a name lookup that hangs.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
