//! Keeps a backlog from burying the live data of its shard.
//!
//! A backlog or a restatement enters the journal in pieces, and only so many may be ahead of the slowest stage. A
//! stage that has stopped is not waited for: the journal keeps its work, and there is no live data of its to delay.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
    time::Duration,
};

use runtime::Context;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{Progress, ProgressReports};

/// Work is counted in readings to be made. This is the most in one piece.
pub const PIECE_WORK: usize = 4096;
/// How much may stand between a stage and live data, for each lane.
const WORK_AHEAD: usize = 4 * PIECE_WORK;

const PATIENCE: Duration = Duration::from_secs(20);
/// A stage that has work before it and reports nothing for this long has stopped.
const STOPPED_AFTER: Duration = Duration::from_secs(5);
/// While no stage reports, as when Redis is away, a piece counts as done after this long.
const UNREPORTED_FOR: Duration = Duration::from_millis(500);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(100);

/// The way into one shard's journal for all that is not live.
pub struct Lane {
    shared: Arc<Shared>,
    _listener: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Shared {
    /// Callers get it in the order that they came.
    queue: tokio::sync::Mutex<()>,
    window: Mutex<Window>,
    moved: Notify,
}

#[derive(Default)]
struct Window {
    /// Of pieces on their way into the journal.
    reserved_work: usize,
    pieces: VecDeque<Piece>,
    stages: HashMap<String, Report>,
}

struct Piece {
    position: i64,
    work: usize,
    written: Instant,
}

struct Report {
    position: i64,
    heard: Instant,
}

/// Room for one piece.
pub struct Turn {
    lane: Arc<Shared>,
    work: usize,
}

impl Lane {
    pub fn start(context: &Context, shard: u32) -> Self {
        let shared = Arc::<Shared>::default();
        let lane = shared.clone();
        let mut reports = ProgressReports::subscribe(context, shard);
        let listener = tokio::spawn(async move {
            while let Some(progress) = reports.next().await {
                lane.window.lock().unwrap().hear(progress, Instant::now());
                lane.moved.notify_one();
            }
        });
        Self { shared, _listener: AbortOnDropHandle::new(listener) }
    }

    /// `None` if the stages are so far behind that no turn came in time.
    pub async fn wait_for_turn(&self, work: usize) -> Option<Turn> {
        let lane = &self.shared;
        let turn = async {
            let _first_in_line = lane.queue.lock().await;
            while !lane.window.lock().unwrap().reserve(work, Instant::now()) {
                let _ = timeout(LOOK_AGAIN_AFTER, lane.moved.notified()).await;
            }
            Turn { lane: lane.clone(), work }
        };
        timeout(PATIENCE, turn).await.ok()
    }
}

impl Turn {
    pub fn written_at(self, position: i64) {
        self.lane.window.lock().unwrap().pieces.push_back(Piece { position, work: self.work, written: Instant::now() });
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.lane.window.lock().unwrap().reserved_work -= self.work;
        self.lane.moved.notify_one();
    }
}

impl Window {
    fn hear(&mut self, progress: Progress, now: Instant) {
        self.stages.insert(progress.stage, Report { position: progress.position, heard: now });
    }

    fn reserve(&mut self, work: usize, now: Instant) -> bool {
        self.forget_done(now);
        let ahead = self.reserved_work + self.pieces.iter().map(|piece| piece.work).sum::<usize>();
        let has_room = ahead == 0 || ahead + work <= WORK_AHEAD;
        if has_room {
            self.reserved_work += work;
        }
        has_room
    }

    fn forget_done(&mut self, now: Instant) {
        while let Some(oldest) = self.pieces.front() {
            let is_behind = |stage: &Report| stage.position < oldest.position;
            self.stages.retain(|_, stage| !is_behind(stage) || now - stage.heard.max(oldest.written) < STOPPED_AFTER);
            let is_done = if self.stages.is_empty() {
                now - oldest.written >= UNREPORTED_FOR
            } else {
                // A position from before a restored backup is never reached, so no piece counts for ever.
                !self.stages.values().any(is_behind) || now - oldest.written >= 3 * PATIENCE
            };
            if !is_done {
                return;
            }
            self.pieces.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slowest_stage_sets_the_pace_until_it_stops() {
        let start = Instant::now();
        let after = |seconds| start + Duration::from_secs(seconds);
        let mut window = Window::default();
        for position in 1..=4 {
            window.pieces.push_back(Piece { position, work: PIECE_WORK, written: start });
        }
        let report = |stage: &str, position| Progress { stage: stage.to_owned(), position };
        window.hear(report("quick", 4), after(1));
        window.hear(report("slow", 0), after(1));
        assert!(!window.reserve(1, after(2)));

        window.hear(report("slow", 1), after(3));
        assert!(window.reserve(PIECE_WORK, after(3)));
        assert!(!window.reserve(1, after(7)));
        assert!(window.reserve(3 * PIECE_WORK, after(8)), "the slow stage has stopped");
    }
}
