//! `os.time` and `os.date`, in UTC and at one instant for the whole call.

use jiff::{Span, Timestamp, civil, tz::TimeZone};
use mlua::{Error, IntoLua, Lua, Table, Value as LuaValue};

/// Each directive can expand to hundreds of bytes, outside Lua's memory limit.
const MAX_FORMAT_BYTES: usize = 1024;

pub(super) fn library(lua: &Lua, now: Timestamp) -> mlua::Result<Table> {
    let os = lua.create_table()?;
    let time = move |_: &Lua, fields: Option<Table>| {
        fields.map_or(Ok(now.as_second()), |fields| seconds(&fields))
    };
    os.set("time", lua.create_function(time)?)?;
    let date = move |lua: &Lua, (format, seconds): (Option<String>, Option<i64>)| {
        let time = seconds.map_or(Ok(now), Timestamp::from_second).map_err(Error::runtime)?;
        date(lua, format.as_deref().unwrap_or("%c").trim_start_matches('!'), time)
    };
    os.set("date", lua.create_function(date)?)?;
    Ok(os)
}

/// A field past its range carries into the next, as in C.
fn seconds(fields: &Table) -> mlua::Result<i64> {
    let optional = |name, default| {
        fields.get::<Option<i32>>(name).map(|value| i64::from(value.unwrap_or(default)))
    };
    let (year, month, day): (i16, i32, i32) =
        (fields.get("year")?, fields.get("month")?, fields.get("day")?);
    let month_start = || {
        let date = civil::Date::new(year, 1, 1)?
            .checked_add(Span::new().try_months(i64::from(month) - 1)?)?;
        date.to_zoned(TimeZone::UTC)
    };
    let hours = (i64::from(day) - 1) * 24 + optional("hour", 12)?;
    let offset = (hours * 60 + optional("min", 0)?) * 60 + optional("sec", 0)?;
    Ok(month_start().map_err(Error::runtime)?.timestamp().as_second() + offset)
}

fn date(lua: &Lua, format: &str, time: Timestamp) -> mlua::Result<LuaValue> {
    let time = time.to_zoned(TimeZone::UTC);
    if format.len() > MAX_FORMAT_BYTES {
        return Err(Error::runtime("the date format is too long"));
    }
    if !format.starts_with("*t") {
        return jiff::fmt::strtime::format(format, &time).map_err(Error::runtime)?.into_lua(lua);
    }
    let fields = lua.create_table_from([
        ("year", time.year()),
        ("month", time.month().into()),
        ("day", time.day().into()),
        ("hour", time.hour().into()),
        ("min", time.minute().into()),
        ("sec", time.second().into()),
        ("wday", time.weekday().to_sunday_one_offset().into()),
        ("yday", time.day_of_year()),
    ])?;
    fields.set("isdst", false)?;
    Ok(LuaValue::Table(fields))
}
