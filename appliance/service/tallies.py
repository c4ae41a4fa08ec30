"""Counters in the database, so that they are right across processes and restarts."""

import json
from collections import defaultdict

from sqlalchemy import select
from sqlalchemy.orm import Session

from appliance.service.database import insert_into
from appliance.service.tables import Tally


def add(session: Session, name: str, *labels: str, amount: float = 1.0) -> float:
    """Returns the new value. The counter stays locked until the transaction ends."""
    insert = insert_into(session, Tally).values(name=name, labels=json.dumps(labels), value=amount)
    upsert = insert.on_conflict_do_update(
        index_elements=["name", "labels"], set_={"value": Tally.value + amount}
    )
    return session.scalars(upsert.returning(Tally.value)).one()


def read(session: Session) -> dict[str, dict[tuple[str, ...], float]]:
    """By name, then by labels. A name that was never counted gives an empty table."""
    tallies: dict[str, dict[tuple[str, ...], float]] = defaultdict(dict)
    for tally in session.scalars(select(Tally)):
        tallies[tally.name][tuple(json.loads(tally.labels))] = tally.value
    return tallies
