//! Decides which frames belong to one scan. A pure state machine that is handed the time.
//!
//! Modules may send together or each on its own clock, and other channels may be much faster. The slow sources set
//! the pace: a round opens with the first of them and lasts one period at most. Faster ones ride along with their
//! latest frame. The result depends on the frames' times alone, so a live bus and its log give the same rounds.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet, VecDeque};

use domain::Micros;

/// Whatever sends one set of channels: a message on a bus, and its page if it is multiplexed.
pub(crate) type Source = (usize, u64);

/// One frame from each source that was heard, oldest first.
pub(crate) struct Round<T> {
    pub time: Micros,
    pub frames: Vec<T>,
}

struct Pending<T> {
    time: Micros,
    source: Source,
    /// Its source is about as slow as the period, or slower.
    paces: bool,
    /// It ended a silence of the whole bus.
    starts_burst: bool,
    frame: T,
}

struct History {
    time: Micros,
    interval: Micros,
    /// Counts every frame ever pending, so it stays valid while earlier ones leave.
    ticket: usize,
}

pub(crate) struct Assembler<T> {
    period: Micros,
    /// Whether bursts that come faster than the period are each a round.
    follow_bursts: bool,
    pending: VecDeque<Pending<T>>,
    first_ticket: usize,
    /// The time of the first pending frame that sets the pace.
    anchor: Option<Micros>,
    sources: HashMap<Source, History>,
    latest: Option<Micros>,
    ready: VecDeque<Round<T>>,
    /// Frames that gave way to a later one from their source in the same round.
    pub superseded: u64,
}

impl<T> Assembler<T> {
    pub fn new(period: Micros, follow_bursts: bool) -> Self {
        Self {
            period,
            follow_bursts,
            pending: VecDeque::new(),
            first_ticket: 0,
            anchor: None,
            sources: HashMap::new(),
            latest: None,
            ready: VecDeque::new(),
            superseded: 0,
        }
    }

    pub fn add(&mut self, time: Micros, source: Source, frame: T) {
        self.advance(time);
        // Interfaces are read in turn, so frames come slightly out of order.
        let time = self.latest.map_or(time, |latest| latest.max(time));
        let (moment, slow) = (self.eighths(1), self.eighths(6));
        let starts_burst = self.latest.replace(time).is_none_or(|latest| time - latest >= moment);
        let ticket = self.first_ticket + self.pending.len();
        let (interval, paces) = match self.sources.get(&source) {
            // A repeat within a moment takes the place of the frame before, which bounds memory on a full bus.
            Some(last) if time - last.time < moment && last.ticket >= self.first_ticket => {
                self.pending[last.ticket - self.first_ticket].frame = frame;
                self.superseded += 1;
                return;
            }
            // Two intervals, because a late frame makes a slow source look fast once.
            Some(last) => (time - last.time, (time - last.time).max(last.interval) >= slow),
            None => (slow, true),
        };
        self.sources.insert(source, History { time, interval, ticket });
        self.anchor = self.anchor.or(paces.then_some(time));
        self.pending.push_back(Pending { time, source, paces, starts_burst, frame });
    }

    /// Closes the rounds that are over at `now`, or all of them if the clock has been set back.
    pub fn advance(&mut self, now: Micros) {
        if self.latest.is_some_and(|latest| now < latest - self.eighths(4)) {
            self.flush();
        }
        while self.opening().is_some_and(|opening| now >= opening + self.period) {
            self.close();
        }
    }

    /// Closes every round and forgets the sources.
    pub fn flush(&mut self) {
        while !self.pending.is_empty() {
            self.close();
        }
        self.sources.clear();
        self.latest = None;
    }

    pub fn next_round(&mut self) -> Option<Round<T>> {
        self.ready.pop_front()
    }

    fn eighths(&self, count: Micros) -> Micros {
        self.period * count / 8
    }

    fn opening(&self) -> Option<Micros> {
        self.anchor.or(self.pending.front().map(|first| first.time))
    }

    fn close(&mut self) {
        let Some(opening) = self.opening() else { return };
        let end = if self.anchor.is_some() { self.paced_end(opening) } else { opening + self.period };
        let mut count = self.pending.partition_point(|pending| pending.time < end);
        if self.follow_bursts {
            count = self.second_burst(opening + self.period).map_or(count, |start| start.min(count));
        }
        let mut seen = HashSet::with_capacity(count);
        let mut round = Round { time: opening, frames: Vec::with_capacity(count) };
        for pending in self.pending.drain(..count).rev().filter(|pending| seen.insert(pending.source)) {
            round.time = pending.time;
            round.frames.push(pending.frame);
        }
        round.frames.reverse();
        self.superseded += (count - round.frames.len()) as u64;
        self.first_ticket += count;
        self.anchor = self.pending.iter().find(|pending| pending.paces).map(|pending| pending.time);
        self.ready.push_back(round);
    }

    /// Where the round that a slow source opened ends: a period later, or as soon as the next round shows itself.
    fn paced_end(&self, opening: Micros) -> Micros {
        let after = |eighths| opening + self.eighths(eighths);
        let pacers = || self.pending.iter().filter(|pending| pending.paces);
        // After half a period of silence, what comes in the last eighth is the next burst, a little early.
        let in_bursts = !pacers().any(|pacer| (after(3)..after(7)).contains(&pacer.time));
        let end = after(if in_bursts { 7 } else { 8 });
        if pacers().all(|pacer| pacer.time < after(6)) {
            return end;
        }
        let mut seen = HashSet::new();
        let again = pacers().find(|pacer| !seen.insert(pacer.source) && pacer.time >= after(6));
        again.map_or(end, |pacer| end.min(pacer.time))
    }

    /// The start of a burst, before `horizon`, in which most sources heard so far come again.
    fn second_burst(&self, horizon: Micros) -> Option<usize> {
        let count = self.pending.partition_point(|pending| pending.time < horizon);
        let sources = |from, to| self.pending.range(from..to).map(|pending| pending.source).collect::<HashSet<_>>();
        let starts: Vec<_> = (1..count).filter(|at| self.pending[*at].starts_burst).chain([count]).collect();
        let again = starts.windows(2).find(|burst| {
            let before = sources(0, burst[0]);
            2 * sources(burst[0], burst[1]).intersection(&before).count() > before.len()
        });
        again.map(|burst| burst[0])
    }
}
