//! Keeps a backlog from burying the live data of its shard.
//!
//! A backlog enters the journal in pieces, and only so many may be ahead of the slowest stage. A stage that has
//! stopped is not waited for: the journal keeps its work, and there is no live data of its to delay.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
    time::Duration,
};

use domain::time::now;
use pipeline::{Progress, ProgressReports, shard_of};
use runtime::{Context, SiteLimits};
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

/// Work is counted in readings to be made. This is the most in one piece.
pub const PIECE_WORK: usize = 4096;
/// How much may stand between a stage and live data, for each hub.
const WORK_AHEAD: usize = 4 * PIECE_WORK;
/// A call of more scans or states than this is backlog, and so is what a site sends beyond twice as many a second.
pub const LIVE_RECORDS: usize = 32;

const PATIENCE: Duration = Duration::from_secs(20);
/// A stage that has work before it and reports nothing for this long has stopped.
const STOPPED_AFTER: Duration = Duration::from_secs(5);
/// While no stage reports, as when Redis is away, a piece counts as done after this long.
const UNREPORTED_FOR: Duration = Duration::from_millis(500);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(100);

pub struct Backlog {
    context: Context,
    lanes: Vec<Arc<Lane>>,
    allowances: SiteLimits,
}

/// One shard's.
#[derive(Default)]
struct Lane {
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
    lane: Arc<Lane>,
    work: usize,
}

impl Backlog {
    pub fn start(context: &Context) -> Self {
        let lanes: Vec<Arc<Lane>> = (0..context.shards).map(|_| Arc::default()).collect();
        for (shard, lane) in (0..).zip(lanes.clone()) {
            let mut reports = ProgressReports::subscribe(context, shard);
            tokio::spawn(async move {
                while let Some(progress) = reports.next().await {
                    lane.window.lock().unwrap().hear(progress, Instant::now());
                    lane.moved.notify_one();
                }
            });
        }
        Self { context: context.clone(), lanes, allowances: SiteLimits::default() }
    }

    /// Whether a call may go ahead of backlogs. If so, it is counted against its site's allowance.
    pub fn admits_as_live(&self, site_id: &str, records: usize, work: usize) -> bool {
        if records > LIVE_RECORDS || work > PIECE_WORK {
            return false;
        }
        self.allowances.of(site_id).allows(records.max(1) as u32, 2 * LIVE_RECORDS as u32, now())
    }

    /// `None` if the stages are so far behind that no turn came in time.
    pub async fn wait_for_turn(&self, site_id: &str, work: usize) -> Option<Turn> {
        let lane = &self.lanes[shard_of(&self.context, site_id) as usize];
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
