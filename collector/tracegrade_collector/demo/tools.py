"""The advisor's tools. Their figures are examples, not tax advice."""

import random
from contextvars import ContextVar

import tracegrade

VAT_RATES = {
    **dict.fromkeys(("consultoria", "software", "ropa", "publicidad", "peluqueria", "diseno grafico"), 21),
    **dict.fromkeys(("hosteleria", "transporte de viajeros", "hotel", "cine"), 10),
    **dict.fromkeys(("pan", "libros", "medicamentos", "leche"), 4),
}
DEADLINES = {
    "130": "el 20 de abril, julio y octubre y el 30 de enero",
    "303": "el 20 de abril, julio y octubre y el 30 de enero",
    "390": "el 30 de enero",
    "347": "el último día de febrero",
    "100": "el 30 de junio",
}
DEDUCTIBLE_SHARES = {"portatil": 100, "gestoria": 100, "coworking": 100, "gasolina": 50, "internet": 30, "gimnasio": 0}
_TAX_OFFICE_FAILURE_RATE = 0.1

# The random generator of the current run.
luck: ContextVar[random.Random] = ContextVar("luck")


def _ask_tax_office() -> None:
    if luck.get().random() < _TAX_OFFICE_FAILURE_RATE:
        raise TimeoutError("la sede electrónica de la AEAT no responde")


@tracegrade.tool
def check_vat_rate(product: str) -> str:
    return f"El IVA de {product} es del {VAT_RATES[product]} %."


@tracegrade.tool
def check_autonomo_requirements(region: str) -> str:
    return f"En {region} necesitas presentar el modelo 036 y darte de alta en el RETA."


@tracegrade.tool
def generate_form_036(region: str, activity: str) -> str:
    _ask_tax_office()
    return f"Tu modelo 036 para {activity} en {region} está preparado."


@tracegrade.tool
def calculate_autonomo_fee(monthly_income: float) -> str:
    return f"Tu cuota sería de {min(590, max(200, round(170 + monthly_income * 0.08)))} € al mes."


@tracegrade.tool(side_effects=True)
def register_social_security(region: str) -> str:
    return f"Alta en el RETA tramitada en {region}."


@tracegrade.tool
def get_filing_deadline(form: str) -> str:
    return f"El plazo del modelo {form} termina {DEADLINES[form]}."


@tracegrade.tool
def calculate_modelo_130(income: float, expenses: float) -> str:
    return f"El resultado del modelo 130 es {max(0, income - expenses) * 0.2:.0f} €."


@tracegrade.tool(side_effects=True)
def submit_modelo_130(quarter: int) -> str:
    _ask_tax_office()
    return f"Modelo 130 del trimestre {quarter} presentado."


@tracegrade.tool
def validate_nif(nif: str) -> str:
    _ask_tax_office()
    return f"El NIF {nif} figura en el censo."


@tracegrade.tool(side_effects=True)
def record_invoice(nif: str, amount: float) -> str:
    return f"Factura de {amount:.2f} € de {nif} registrada."


@tracegrade.tool
def list_supplier_invoices(quarter: int) -> str:
    return f"En el trimestre {quarter} tienes {3 + 2 * quarter} facturas de proveedores."


@tracegrade.tool
def check_deductible(expense: str) -> str:
    return f"El gasto de {expense} es deducible al {DEDUCTIBLE_SHARES[expense]} %."


@tracegrade.tool
def search_tax_law(query: str) -> str:
    return "No he encontrado nada concluyente en la normativa."


@tracegrade.tool(side_effects=True, handover=True)
def transfer_to_advisor(reason: str) -> str:
    return "Te paso con una persona del equipo."
