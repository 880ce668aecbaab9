//! A new site, from a few questions.

use std::collections::HashMap;

use api::v1;
use axum::Form;
use maud::{Markup, html};
use tonic::{Code, Status};

use super::{Visit, setup};
use crate::{
    failure::Failure,
    session::User,
    view::{self, Done, Section},
};

const GATEWAY: &str = "box";
/// The channels of the reference modules.
const SENSORS: &str = r#"arrays = { mq135 = "mq135_{n}", mq138 = "mq138_{n}", pid = "pid_{n}" }
ambients = ["temp_1", "rh_1"]
"#;
const UNITS: [&str; 6] = ["ppm", "ppmC", "mgC/Nm3", "mg/m3", "mg/Nm3", "ppb"];

pub async fn page(user: User) -> Markup {
    let content = html! {
        div { h1 { "Add a site" } p.soft { "One gateway and one outlet. Inlets, plants and more can be added to its description afterwards." } }
        form.card method="post" action="/add-site" {
            h2 { "The site" }
            div.fields {
                label { "Name" input type="text" name="name" required autofocus; }
                label { "ID" input type="text" name="id" required maxlength="64" pattern="[A-Za-z0-9][A-Za-z0-9._\\-]*"; small { "Letters, digits and dashes. It cannot change." } }
                label { "Group" input type="text" name="group" placeholder="default" value=[user.token.scope.as_ref().and_then(|scope| scope.group_ids.first())]; }
                label { "Time zone" input type="text" name="timezone" list="zones" required data-own-zone; }
                datalist #zones { @for zone in jiff::tz::db().available() { option value=(zone) {} } }
            }
            h2 { "Its outlet" }
            div.fields {
                label { "Hourly limit" input type="number" name="limit" min="0" step="any"; }
                label { "Unit of the limit" select name="unit" { @for unit in UNITS { option { (unit) } } } }
                label { "Solvent" input type="text" name="solvent" placeholder="toluene"; }
                label { "Airflow (Nm³/h)" input type="number" name="airflow" min="0" step="any"; }
                label { "Sensor modules" input type="number" name="modules" min="1" max="8" value="8" required; }
            }
            h2 { "Its filter" }
            label.check { input type="checkbox" name="bed" checked; "A carbon filter stands before the outlet" }
            div.fields {
                label { "Carbon (kg)" input type="number" name="carbon_kg" min="0" step="any"; }
                label { "Inlet during a job (ppm)" input type="number" name="usual_inlet" min="0" step="any"; small { "With the carbon and the airflow, this gives a filter date from the first day." } }
            }
            div { button.primary { "Add site" } }
        }
    };
    view::page(&user, Section::Fleet, "Add a site", content)
}

struct Answers(HashMap<String, String>);

impl Answers {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|answer| answer.trim()).filter(|answer| !answer.is_empty())
    }

    /// The answer as a line of TOML, if there is one.
    fn text(&self, key: &str) -> String {
        self.get(key).map_or(String::new(), |text| format!("{key} = {}\n", toml::Value::from(text)))
    }

    fn number(&self, key: &str, name: &str) -> Result<String, Failure> {
        let Some(text) = self.get(name) else { return Ok(String::new()) };
        let number: f64 = text.parse().map_err(|_| Failure::invalid(format!("the {name} {text:?} is not a number")))?;
        Ok(format!("{key} = {}\n", toml::Value::from(number)))
    }

    fn description(&self) -> Result<String, Failure> {
        let mut file = ["id", "name", "group", "timezone"].map(|key| self.text(key)).concat();
        file += &format!("\n[[gateway]]\nid = \"{GATEWAY}\"\n\n[[point]]\nid = \"stack\"\n");
        file += &(self.text("solvent") + &self.number("airflow", "airflow")?);
        file += &format!(
            "modules = {}\n{SENSORS}",
            self.get("modules").and_then(|count| count.parse().ok()).unwrap_or(8_u8)
        );
        if self.get("limit").is_some() {
            file += &format!("\n[[point.limit]]\n{}{}", self.number("value", "limit")?, self.text("unit"));
        }
        if self.get("bed").is_some() {
            file += "\n[[bed]]\nid = \"main\"\noutlet = \"stack\"\n";
            file += &(self.number("carbon_kg", "carbon_kg")? + &self.number("usual_inlet", "usual_inlet")?);
        }
        Ok(file)
    }
}

pub async fn add(
    user: User,
    hub: setup::HubUrl,
    Form(answers): Form<HashMap<String, String>>,
) -> Result<Markup, Failure> {
    let answers = Answers(answers);
    let site_id = answers.get("id").ok_or(Failure::invalid("a site needs an ID"))?.to_owned();
    // Applying would replace that site's description.
    match user.api.sites().get_site(v1::GetSiteRequest { site_id: site_id.clone() }).await {
        Ok(_) => return Err(Status::already_exists(format!("there is already a site with the ID {site_id:?}")).into()),
        Err(absent) if matches!(absent.code(), Code::NotFound | Code::PermissionDenied) => {}
        Err(other) => return Err(other.into()),
    }
    user.api.sites().apply_site(v1::ApplySiteRequest { description: answers.description()? }).await?;
    setup::enrolment(&Visit::new(user, site_id, Done::default()).await?, &hub, GATEWAY).await
}
