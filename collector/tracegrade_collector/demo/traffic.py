"""Seeded traffic that looks like production: single questions and conversations, from several tenants."""

import random

import tracegrade
from tracegrade_collector.demo import tools
from tracegrade_collector.demo.agent import GOOD, Release, TaxAdvisor
from tracegrade_collector.demo.intents import ACTIVITIES, QUARTERS, REGIONS

_MODEL_OF_TENANT = {"gestoria-norte": "gpt-4o", "coworking-sur": "gpt-4o-mini", "banco-levante": "claude-sonnet-4-5"}
_OUTAGES = 0.012
# How common each kind of task is, and what its user says.
_TASKS = (
    (24, ["¿Qué IVA lleva una factura de {product}?"]),
    (8, ["¿Cuál es el plazo del modelo {form}?"]),
    (10, ["¿Puedo deducir el gasto de {expense}?"]),
    (6, ["¿Qué cuota pago si gano {small} € al mes?"]),
    (10, ["Quiero darme de alta como autónomo en {region} para hacer {activity}."]),
    (10, ["Registra una factura de {small} € del proveedor {nif}."]),
    (2, ["Me ha llegado una carta de inspección de Hacienda."]),
    (
        10,
        [
            "¿Qué necesito para ser autónomo en {region}?",
            "Me dedico a {activity}. Prepara el 036.",
            "¿Qué cuota pago con {small} € al mes?",
            "Tramita el alta en la Seguridad Social.",
        ],
    ),
    (12, ["Calcula mi modelo 130: ingresé {large} € y gasté {small} €.", "Preséntalo para el {quarter} trimestre."]),
    (8, ["Comprueba el NIF {nif}.", "Apunta su factura de {small} €.", "¿Qué facturas tengo del {quarter} trimestre?"]),
)


def play_traffic(tasks: int, release: Release = GOOD, seed: int = 0, pace: float = 0) -> int:
    """Plays that many tasks and returns the number of runs. Call `tracegrade.init()` before and `flush()` after."""
    luck = random.Random(seed)
    advisors = {
        tenant: TaxAdvisor(release, seed, model, pace, _OUTAGES, may_lie=True)
        for tenant, model in _MODEL_OF_TENANT.items()
    }
    weights, scripts = zip(*_TASKS, strict=True)
    runs = 0
    for number in range(tasks):
        tenant = luck.choices(list(advisors), (5, 3, 2))[0]
        script, facts = luck.choices(scripts, weights)[0], _facts(luck)
        session = f"chat-{release.version}-{seed}-{number}" if len(script) > 1 else None
        user, channel = f"{tenant}-{luck.randint(1, 25)}", luck.choice(("web", "web", "whatsapp"))
        history: list[dict[str, str]] = []
        with tracegrade.context(session=session, user=user, tenant=tenant, channel=channel):
            for line in script:
                message = line.format(**facts)
                runs += 1
                try:
                    answer = advisors[tenant].run(message, history)
                except ConnectionError:
                    break
                history += ({"role": "user", "content": message}, {"role": "assistant", "content": answer})
    return runs


def _facts(luck: random.Random) -> dict[str, object]:
    return {
        "product": luck.choice(list(tools.VAT_RATES)),
        "form": luck.choice(list(tools.DEADLINES)),
        "expense": luck.choice(list(tools.DEDUCTIBLE_SHARES)),
        "region": luck.choice(REGIONS),
        "activity": luck.choice(ACTIVITIES),
        "quarter": luck.choice(QUARTERS),
        "nif": f"B{luck.randrange(10**8):08}",
        "small": luck.randrange(300, 3000, 50),
        "large": luck.randrange(5000, 20000, 100),
    }
