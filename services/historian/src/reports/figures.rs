//! A report as a list of figures: its CSV, and what a reissue is compared by.

use std::{collections::HashMap, io};

use domain::Micros;
use emissions::{
    Average, Status,
    calendar::local,
    report::{Figure, differences},
};
use table::CsvWriter;

use super::{
    Report,
    gather::{PointSection, SiteMonth},
    logbook::Correction,
};

/// Adds figures to one section, on one subject, for one time.
struct Section<'a> {
    figures: &'a mut Vec<Figure>,
    common: Figure,
}

impl Section<'_> {
    fn noted(&mut self, item: &str, value: Option<f64>, unit: &str, note: &str) -> &mut Self {
        let (item, unit, note) = (item.to_owned(), unit.to_owned(), note.to_owned());
        self.figures.push(Figure { item, value, unit, note, ..self.common.clone() });
        self
    }

    /// Nothing, where there is no value.
    fn number(&mut self, item: &str, value: Option<impl Into<f64>>, unit: &str) -> &mut Self {
        if value.is_some() { self.noted(item, value.map(Into::into), unit, "") } else { self }
    }

    fn average(&mut self, average: &Average, unit: &str) -> &mut Self {
        let note = average.status.as_str().to_owned() + if average.at_least { " at_least" } else { "" };
        self.noted("mean", average.mean, unit, &note);
        self.number("uncertain", average.uncertain_share().filter(|share| *share > 0.0).map(|share| 100.0 * share), "%")
    }
}

struct Sheet<'a> {
    site: &'a str,
    figures: Vec<Figure>,
}

impl Sheet<'_> {
    fn section(&mut self, subject: &str, section: &str, time: Option<Micros>) -> Section<'_> {
        let (site, subject, section) = (self.site.to_owned(), subject.to_owned(), section.to_owned());
        Section { figures: &mut self.figures, common: Figure { site, subject, section, time, ..Figure::default() } }
    }

    fn point(&mut self, section: &PointSection) {
        let (id, month, unit) = (section.point.id.as_str(), &section.month, &section.unit());
        let hours = &month.hours;
        (self.section(id, "month", None).average(&month.whole, unit))
            .number("highest_hour", month.highest_hour, unit)
            .number("emitted", month.whole.emitted_kg, "kg")
            .number("operating_hours", Some(hours.operating()), "h")
            .number("valid_hours", Some(hours.with(Status::Valid)), "h")
            .number("availability", hours.availability(), "%")
            .number("excess_hours", Some(month.excess_hours), "h")
            .number("excess", hours.percent(month.excess_hours), "%")
            .number("downtime", hours.percent(hours.downtime()), "%")
            .number("full_report_due", Some(u8::from(month.reportable)), "");
        for (name, causes) in [("downtime", &Status::DOWNTIME[..]), ("left_out", &Status::LEFT_OUT)] {
            for cause in causes {
                self.section(id, name, None).number(cause.as_str(), Some(hours.with(*cause)), "h");
            }
        }
        for (index, (period, limit)) in section.limits.iter().enumerate() {
            let earlier = section.limits[..index].iter().filter(|limit| limit.0 == *period).count();
            let item = period.to_string() + &if earlier > 0 { format!("_{}", earlier + 1) } else { String::new() };
            self.section(id, "limit", None).number(&item, Some(*limit), unit);
        }
        for run in &month.exceedances {
            let note =
                if run.valid { "valid" } else { "not_valid" }.to_owned() + if run.at_least { " at_least" } else { "" };
            (self.section(id, &format!("{}_exceedance", run.period), Some(run.span.start)))
                .noted("highest", Some(run.highest), unit, &note)
                .number("limit", Some(run.limit), unit)
                .number("periods", Some(run.periods), "");
        }
        if let Some(year) = &month.year {
            (self.section(id, "year", None).average(&year.average, unit)).number(
                "emitted",
                year.average.emitted_kg,
                "kg",
            );
            self.section(id, "limit", None).number("year_emitted", year.mass_limit, "kg");
            if year.exceeds_mass_limit() {
                (self.section(id, "year_emitted_exceedance", Some(year.average.span.start)))
                    .number("emitted", year.average.emitted_kg, "kg")
                    .number("limit", year.mass_limit, "kg");
            }
        }
        for calibration in &section.calibrations {
            let mut section = self.section(id, "calibration", Some(calibration.span.start));
            section.noted(&format!("model {}", calibration.model_id), None, "", &calibration.summary);
        }
        for (day, hours) in &month.days {
            (self.section(id, "day", Some(day.span.start)).average(day, unit))
                .number("availability", hours.availability(), "%")
                .number("emitted", day.emitted_kg, "kg");
        }
        for hour in &section.hours {
            self.section(id, "hour", Some(hour.span.start)).average(hour, unit);
        }
    }
}

pub fn of(month: &SiteMonth) -> Vec<Figure> {
    let site = &month.site;
    let mut sheet = Sheet { site: &site.id, figures: Vec::new() };
    (sheet.section("", "site", None).noted("name", None, "", &site.name))
        .noted("timezone", None, "", &site.timezone_name())
        .noted("data", None, "", if site.simulated { "simulated" } else { "measured" })
        .noted("until", None, "", &local(month.span.end, &site.timezone));
    if let Some(gap) = &month.incomplete {
        sheet.section("", "site", None).noted("incomplete", None, "", gap);
    }
    month.points.iter().for_each(|point| sheet.point(point));
    for (name, events) in [("filter", &month.filter_events), ("event", &month.other_events)] {
        for event in events {
            let note = format!("{} {}", event.who, event.summary);
            sheet.section(&event.subject_id, name, Some(event.time)).noted(
                &format!("event {}", event.id),
                None,
                "",
                &note,
            );
        }
    }
    for correction in &month.corrections {
        let Correction { id, point_id, span, who, what, reason, withdrawn } = correction;
        let mut note = format!("{who} {what} until {}: {reason}", local(span.end, &site.timezone));
        if !withdrawn.is_empty() {
            note += &format!(" ({withdrawn})");
        }
        sheet.section(point_id, "correction", Some(span.start)).noted(&format!("event {id}"), None, "", &note);
    }
    for saving in &month.savings {
        let figures =
            [("saved", saving.saved), ("low", saving.low), ("high", saving.high), ("baseline", saving.baseline)];
        for (item, value) in figures {
            sheet.section(&saving.plant_id, "energy", None).noted(item, Some(value), &saving.unit, "estimate");
        }
    }
    sheet.figures
}

pub fn csv(report: &Report) -> io::Result<Vec<u8>> {
    let zones: HashMap<_, _> = report.sites.iter().map(|month| (&month.site.id, &month.site.timezone)).collect();
    let headers = ["site", "subject", "section", "time", "local_time", "item", "value", "unit", "note"];
    // The mark makes spreadsheets read "mg/m³" and the sites' names as UTF-8.
    let mut csv = CsvWriter::new("\u{feff}".as_bytes().to_vec(), &headers);
    let mut write = |figure: &Figure, prefix: &str| {
        csv.text(&figure.site).text(&figure.subject).text(&format!("{prefix}{}", figure.section));
        match figure.time {
            Some(time) => {
                csv.time(time).text(&zones.get(&figure.site).map(|zone| local(time, zone)).unwrap_or_default())
            }
            None => csv.text("").text(""),
        };
        csv.text(&figure.item).number(figure.value.unwrap_or(f64::NAN)).text(&figure.unit).text(&figure.note).end_row()
    };

    let mut about = Sheet { site: "", figures: Vec::new() };
    about.section("", "report", None).noted("month", None, "", &report.month.to_string());
    if let Some(gap) = &report.gap {
        about.section("", "report", None).noted("incomplete", None, "", gap);
    }
    match &report.issue {
        None => _ = about.section("", "report", None).noted("revision", None, "", "draft"),
        Some(issue) => {
            about.section("", "report", Some(issue.time)).noted("revision", Some(issue.revision.into()), "", &issue.by);
            for (month, head) in report.sites.iter().zip(&issue.heads) {
                about.site = &month.site.id;
                about.section("", "report", None).noted("head", None, "", &head.to_string());
            }
            for (site_id, cause) in &issue.causes {
                about.site = site_id;
                let mut section = about.section(&cause.point_id, "reason", Some(cause.start_time));
                section.noted("hours", Some(cause.hours.into()), "h", &cause.reason);
            }
        }
    }
    about.figures.iter().chain(&report.figures).try_for_each(|figure| write(figure, ""))?;
    if let Some(before) = report.issue.as_ref().and_then(|issue| issue.before.as_ref()) {
        for difference in differences(before, &report.figures) {
            difference.before.iter().try_for_each(|figure| write(figure, "before:"))?;
            difference.after.iter().try_for_each(|figure| write(figure, "after:"))?;
        }
    }
    csv.into_inner()
}
