//! Runs blocking jobs at the same time.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, anyhow};

/// Maps `items` on up to `max_threads` threads, keeping their order. Every item is finished before the first error is
/// returned.
pub fn parallel_map<T: Sync, R: Send>(
    items: &[T],
    max_threads: usize,
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let work_until_done = || {
        let mut results = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return results };
            results.push((index, work(item)));
        }
    };
    let mut results = std::thread::scope(|scope| {
        // The calling thread works too.
        let threads: Vec<_> = (1..max_threads.min(items.len())).map(|_| scope.spawn(work_until_done)).collect();
        let mut results = work_until_done();
        for thread in threads {
            results.extend(thread.join().map_err(|_| anyhow!("a thread panicked"))?);
        }
        anyhow::Ok(results)
    })?;
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
