//! An HTTP client for blocking code. The stop signal or a time limit ends each of its waits.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use reqwest::{Client, Url};
use tokio::net::unix::pipe::Receiver;
use tokio::runtime::Runtime;

use crate::process::{JobEnding, StopSignal};

pub struct HttpClient {
    pub client: Client,
    /// `None` only while this is being dropped.
    runtime: Option<Runtime>,
}

impl HttpClient {
    /// A client for the server of `url`.
    pub fn new(url: &Url) -> Result<Self> {
        #[allow(deprecated, reason = "it only lacks post-quantum key exchange, and builds without CMake")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut client = Client::builder()
            .user_agent(concat!("visidog/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(30))
            // A redirect would carry the key to another host.
            .redirect(reqwest::redirect::Policy::none())
            // The runtime runs only inside `wait`, so nothing would maintain an idle connection between requests.
            .pool_max_idle_per_host(0);
        if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            client = client.no_proxy();
            if url.scheme() == "http" {
                // Loading the system's certificates takes time, and fails where there are none.
                client = client.tls_certs_only([]);
            }
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(HttpClient { client: client.build().context("cannot set up HTTPS")?, runtime: Some(runtime) })
    }

    /// Runs `work` to its end. Fails if the run is told to stop first, or `deadline` passes.
    pub fn wait<T>(&self, stop: &StopSignal, deadline: Instant, work: impl Future<Output = T>) -> Result<T, JobEnding> {
        let stopped = async {
            match stop.as_fd().try_clone_to_owned().and_then(Receiver::from_owned_fd_unchecked) {
                Ok(receiver) => {
                    let _ = receiver.readable().await;
                }
                Err(_) => std::future::pending().await,
            }
        };
        self.runtime.as_ref().ok_or(JobEnding::Stopped)?.block_on(async {
            tokio::select! {
                biased;
                () = stopped => Err(JobEnding::Stopped),
                () = tokio::time::sleep_until(deadline.into()) => Err(JobEnding::TimedOut),
                done = work => Ok(done),
            }
        })
    }
}

impl Drop for HttpClient {
    /// A plain drop would wait for a name lookup that hangs.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
