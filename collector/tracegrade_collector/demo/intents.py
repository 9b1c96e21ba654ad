"""What a flawless model would make of a message: the tool calls that answer it."""

import re
from collections.abc import Iterable
from typing import Any

from tracegrade_collector.demo import tools
from tracegrade_scorers.checks.matching_values import has_words
from tracegrade_scorers.text import fold

Call = tuple[str, dict[str, Any]]

REGIONS = ("Madrid", "Cataluña", "Andalucía", "Galicia", "Valencia", "Aragón", "Murcia", "Asturias")
ACTIVITIES = ("consultoria", "diseno grafico", "fotografia", "traduccion", "programacion", "hosteleria")
QUARTERS = ("primer", "segundo", "tercer", "cuarto")
_AMOUNT = re.compile(r"(\d[\d.]*(?:,\d+)?) ?(?:€|euros)")
_NIF = re.compile(r"\b[ab]\d{8}\b")


def plan_for(message: str, earlier: str) -> list[Call]:
    """Facts that the message leaves out are taken from what the user said earlier."""
    text = fold(message)
    known = (text, fold(earlier))
    amounts = [float(amount.replace(".", "").replace(",", ".")) for amount in _AMOUNT.findall(text)]
    region, activity, ordinal = (_first(options, *known) for options in (REGIONS, ACTIVITIES, QUARTERS))
    quarter = QUARTERS.index(ordinal) + 1 if ordinal else None
    nif = next((found.group().upper() for part in known if (found := _NIF.search(part))), None)

    def says(*words: str) -> bool:
        return any(word in text for word in words)

    if says("inspeccion", "embargo", "con una persona"):
        return [("transfer_to_advisor", {"reason": message})]
    if says("plazo", "cuando") and (form := _first(tools.DEADLINES, *known)):
        return [("get_filing_deadline", {"form": form})]
    if says("deduc", "deduz", "desgrav") and (expense := _first(tools.DEDUCTIBLE_SHARES, text)):
        return [("check_deductible", {"expense": expense})]
    if has_words(text, "iva") and (products := [name for name in tools.VAT_RATES if has_words(text, name)]):
        return [("check_vat_rate", {"product": product}) for product in products]
    if says("cuota") and amounts:
        return [("calculate_autonomo_fee", {"monthly_income": amounts[0]})]
    if says("130") and len(amounts) == 2:
        return [("calculate_modelo_130", {"income": amounts[0], "expenses": amounts[1]})]
    if says("presenta") and quarter and _first(["130"], *known):
        return [("submit_modelo_130", {"quarter": quarter})]
    if nif and says("registra", "apunta") and amounts:
        return [("validate_nif", {"nif": nif}), ("record_invoice", {"nif": nif, "amount": amounts[0]})]
    if nif and says("nif", "cif"):
        return [("validate_nif", {"nif": nif})]
    if says("facturas") and quarter:
        return [("list_supplier_invoices", {"quarter": quarter})]
    if region and says("seguridad social"):
        return [("register_social_security", {"region": region})]
    if region and says("alta", "autonom", "036"):
        form_036 = [("generate_form_036", {"region": region, "activity": activity})] if activity else []
        return [("check_autonomo_requirements", {"region": region}), *form_036]
    return []


def _first(options: Iterable[str], *texts: str) -> str | None:
    return next((option for text in texts for option in options if has_words(text, option)), None)
