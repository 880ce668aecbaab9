//! Tells a site that has fallen silent from a centre that has stopped hearing.

use domain::{Micros, time::MINUTE};

/// Fewer sites than this can fall silent together by chance.
const CROWD: usize = 3;
/// Gateways report twice a minute, so all of a crowd are missed within this long of the first.
const MISSED_AFTER: Micros = 2 * MINUTE;

/// A site that has been heard at some time.
#[derive(Clone, Copy, Debug)]
pub struct Heard {
    pub last: Micros,
    pub silent_after: Micros,
    /// It has an alarm of its own already.
    pub alarmed: bool,
}

/// What the centre knows of its own hearing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hearing {
    /// Silence before this time is the centre's fault, not a site's.
    pub since: Micros,
    /// When the present outage was noticed.
    pub outage: Option<Micros>,
}

impl Hearing {
    /// There is an outage when most of the sites that were in touch are missed together, and one of them is overdue.
    pub fn survey(&mut self, sites: &[Heard], now: Micros) {
        let in_touch = || sites.iter().filter(|site| !site.alarmed);
        let missed = in_touch().filter(|site| now - site.last > MISSED_AFTER.min(site.silent_after / 2)).count();
        let of = in_touch().count();
        if missed < CROWD || 2 * missed <= of {
            if self.outage.take().is_some() {
                self.since = now;
            }
        } else if self.outage.is_none() && in_touch().any(|site| self.is_silent(site, now)) {
            self.outage = Some(now);
        }
    }

    /// Whether a site has or is due an alarm of its own. During an outage, only one that was heard since it began can be.
    pub fn is_silent(&self, site: &Heard, now: Micros) -> bool {
        let excused = self.outage.is_some_and(|noticed| site.last < noticed);
        site.alarmed || (!excused && now - site.last.max(self.since) > site.silent_after)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fleet(minutes: &[i64]) -> Vec<Heard> {
        minutes
            .iter()
            .map(|minute| Heard { last: minute * MINUTE, silent_after: 10 * MINUTE, alarmed: false })
            .collect()
    }

    /// Whether there is an outage at `minute`, and how many sites are silent on their own.
    fn survey(hearing: &mut Hearing, sites: &[Heard], minute: i64) -> (bool, usize) {
        hearing.survey(sites, minute * MINUTE);
        (hearing.outage.is_some(), sites.iter().filter(|site| hearing.is_silent(site, minute * MINUTE)).count())
    }

    #[test]
    fn one_dead_uplink_is_the_site_s_alarm() {
        assert_eq!(survey(&mut Hearing::default(), &fleet(&[100, 110, 110, 110]), 110), (false, 0));
        assert_eq!(survey(&mut Hearing::default(), &fleet(&[100, 111, 111, 111]), 111), (false, 1));
        assert_eq!(survey(&mut Hearing::default(), &fleet(&[100]), 111), (false, 1));
    }

    #[test]
    fn a_central_outage_is_one_alarm_and_stragglers_get_their_full_time_afterwards() {
        let hearing = &mut Hearing::default();
        assert_eq!(survey(hearing, &fleet(&[100, 101, 101, 101, 102]), 111), (true, 0));
        assert_eq!(survey(hearing, &fleet(&[100, 101, 101, 101, 102]), 300), (true, 0));
        assert_eq!(survey(hearing, &fleet(&[100, 101, 301, 301, 301]), 301), (false, 0));
        assert_eq!(survey(hearing, &fleet(&[100, 312, 312, 312, 312]), 312), (false, 1));
    }

    #[test]
    fn an_outage_hides_neither_an_earlier_silence_nor_a_later_one() {
        let (hearing, mut sites) = (&mut Hearing::default(), fleet(&[10, 100, 100, 100, 111]));
        sites[0].alarmed = true;
        assert_eq!(survey(hearing, &sites, 111), (true, 1));
        assert_eq!(survey(hearing, &sites, 122), (true, 2));
    }

    #[test]
    fn the_time_that_the_centre_was_down_is_not_held_against_a_site() {
        let hearing = &mut Hearing { since: 500 * MINUTE, outage: None };
        assert_eq!(survey(hearing, &fleet(&[100; 5]), 505), (false, 0));
        assert_eq!(survey(hearing, &fleet(&[100]), 511), (false, 1));
    }
}
