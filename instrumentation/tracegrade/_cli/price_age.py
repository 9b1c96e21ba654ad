"""How old the list prices are. genai-prices gives no date of its own."""

from datetime import date
from importlib.metadata import distribution
from pathlib import Path

OLD_AFTER_DAYS = 60


def prices_date(today: date) -> date:
    """That of the latest change in the list. Some are announced ahead, and none can be news since it was installed."""
    from genai_prices.data_snapshot import get_snapshot

    package = distribution("genai-prices")
    records = [Path(str(file.locate())) for file in package.files or () if file.name == "RECORD"]
    known_until = min([today, *(date.fromtimestamp(record.stat().st_mtime) for record in records)])
    changes = [
        getattr(price.constraint, "start_date", date.min)
        for provider in get_snapshot().providers
        for model in provider.models
        for price in (model.prices if isinstance(model.prices, list) else ())
    ]
    return max((change for change in changes if change <= known_until), default=known_until)
