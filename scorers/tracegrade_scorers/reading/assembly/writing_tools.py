"""Guesses from a tool's name whether it changes something. Only signals rely on the guess, and a replay never does."""

from functools import lru_cache

from tracegrade_scorers.text import name_words

_WRITING = """add apply approve assign book buy cancel change charge close create delete deploy edit email exchange
    insert issue modify pay post publish purchase refund register remove renew reschedule reserve return schedule send
    submit subscribe suspend transfer unsubscribe update
    actualizar anular borrar cambiar cancelar cobrar comprar crear devolver eliminar emitir enviar modificar pagar
    presentar reembolsar registrar reservar transferir"""
_READING = """calculate can check count describe details estimate fetch find get history info is list load look lookup
    policy preview query quote read retrieve search show status validate verify view
    buscar calcular comprobar consultar estado leer listar obtener validar ver"""
# Alone, these are as likely to be arithmetic or a noun.
_AMBIGUOUS = {"add", "book", "issue", "post", "change", "exchange", "return", "apply"}
_HANDOVER = {"agent", "agents", "human"}


@lru_cache(maxsize=4096)
def seems_to_write(tool: str) -> bool:
    words = name_words(tool)
    if not set(_READING.split()).isdisjoint(words) or (len(words) == 1 and words[0] in _AMBIGUOUS):
        return False
    if words[:2] == ("transfer", "to") or not _HANDOVER.isdisjoint(words) or "numbers" in words or "rate" in words:
        return False
    return not set(_WRITING.split()).isdisjoint(words)
