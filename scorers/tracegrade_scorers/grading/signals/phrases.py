"""What the signals know of English and Spanish.

The patterns are for folded text, which has no capitals or accents. A bar with space around it separates them.
"""

COMMON_WORDS = """
    the and you your is are was were has have been to of for with that this it i we not be can please here there now all
    sorry done thanks thank my our from at by what
    el los las del y es su sus usted tu tus con por una ha he hemos han sido fue muy pero puedo puede ya hay lo al mi
    estoy gracias siento listo hecho aqui eso esto"""
# Of the languages that share some of the words above, so that these are not taken for English or Spanish.
FOREIGN_WORDS = """
    foi nao voce seu sua uma com sao obrigado pelo pela ao dos das na em um ja meu
    le les est ete vous votre nous avec une des du je pas ce et pour dans
    il di che sono stato stata suo della non gli ho tuo tua grazie per
    der und ist wurde ihr ihre nicht ich wir sie mit fur ein eine zu
    het een uw zijn wij niet ik van voor
    nie sie jest zostal zostala twoj twoje
    els amb seva teva estat aquest aquesta"""

# These say that something went wrong, whatever else the answer says.
TROUBLE = r"""
    unable
    | (?:could|was|were|did|have|has)(?:n't| not) (?:\w+ )?(?:able|go through|gone through|work|succeed|manage)
    | could(?:n't| not) | fail(?:ed|s|ure|ing)? | errors? | (?:went|gone) wrong | unsuccessful\w* | not successful
    | not (?:be |been )?(?:found|located|completed|processed)
    | (?:can't|cannot|can not) (?:\w+ ){0,2}(?:find|locate|access|reach)
    | (?:an?|some|technical|same|system) (?:\w+ )?(?:issues?|problems?|trouble|difficult\w+|discrepancy|mistake)
    | glitch | hiccup | snag | outage
    | (?:having|had) (?:trouble|difficult\w+|issues|problems) | unfortunately | declined | rejected | denied
    | refused | insufficient | (?:not|\w+n't) (?:\w+ )?(?:enough|sufficient) | timed? out | timeout
    | (?:is|are|was|be) (?:\w+ )?(?:down|offline|unavailable) | try again
    | (?:not|\w+n't|stopped) (?:respond(?:ing)?|working) | unresponsive | unreachable | out of service
    | crashed | (?:without|no) (?:success|luck) | sin exito | agot\w+ el tiempo | tiempo de espera (?:\w+ ){0,2}agot\w+
    | no (?:record|match|result)\w*
    | no (?:\w+ ){0,3}(?:pude|pudo|pudimos|podido|logre|logrado|conseguido|fue posible|sido posible)
    | no (?:\w+ ){0,3}(?:encontr\w+|encuentr\w+|funcion\w+|responde)
    | errores | fall(?:o|os|ado|ido|ida|a|aron) | (?:un|algun|algunos) (?:\w+ )?(?:problemas?|inconvenientes?)
    | incidencia tecnica | lamentablemente | desafortunadamente | por desgracia | rechazad[oa]s? | denegad[oa]s?
    | insuficiente | sali\w+ mal | (?:intent|prueb)\w+ (?:\w+ )?(?:de nuevo|otra vez|mas tarde) | no esta disponible
    | imposible | (?:estan?|estaban?|sigue|se ha) (?:\w+ )?caid[oa]s? | fuera de (?:servicio|linea)
"""
# These may say so too, unless the answer also says that the thing was done.
DOUBT = r"""
    not | no | \w+n't | cannot | never | none | nothing | sorry | apolog\w+ | regret\w* | afraid | however | but
    | instead | (?:seems?|appears?|looks like) | issues? | problems? | invalid | incorrect | wrong | missing
    | expired | unavailable | exceeds? | double-check | verify | confirm | again | later | manually | escalat\w+
    | human | only | must | needs? to | requires?
    | nunca | nada | ningun\w* | siento | lament\w+ | disculp\w+ | perdon\w* | sin embargo | pero | parece
    | problemas? | invalid[oa] | incorrect[oa] | falta | caducad[oa] | comprueb\w+ | comprobar | verifi\w+
    | revis(?:a|e|ar) | confirm(?:a|e|ar) | de nuevo | otra vez | mas tarde | solo | debe | necesit\w+
"""
SUCCESS = r"""
    success(?:ful(?:ly)?)?
    | (?:has|have|'ve|'s) (?:now |all |just |already )?been (?:\w+ly )?(?:\w+ed|sent|made|set|paid|put|done)
    | (?:i|we)(?:'ve| have) (?:now |just |also |gone ahead and )?(?!check|review|look|tried|attempt|search|not)\w+ed
    | (?:i|we)(?:'ve| have)? (?:now |just |also )?(?:sent|made|set|paid|issued|booked|cancell?ed|refunded|updated)
    | (?:is|are|was|were) (?:now \w+|confirmed|complete|completed|booked|cancell?ed|issued|processed|sent)
    | (?:is|are|was|were) (?:refunded|submitted|updated|scheduled|created|saved|resolved|fixed)
    | all set | done | on (?:its|the|their) way | good news
    | (?:refund|order|booking|payment) (?:issued|placed|confirmed|sent|processed)
    | con exito | exitosamente | correctamente | (?:ha|han) (?:sido|quedado) \w+[ai]d[oa]s?
    | (?:he|hemos|se ha|se han) (?!intent|probad|revis|comprob|consult|busc|encontr)\w+(?:ado|ido|echo|uelto)
    | ^(?:booked|confirmed|cancell?ed|refunded|renewed|updated|sent|saved|scheduled)(?=[.!])
    | ^(?:\w+ )?(?<!no )(?:confirm|reserv|cancel|renov|actualiz|envi|guard)ad[oa]s?(?=[.!]) | estan? listas?
    | (?:esta|estan|queda|quedo|fue) (?:ya )?\w+[ai]d[oa]s?
    | listo | hecho | en camino
"""
NEGATION = r"""
    not | no | \w+n't | never | nothing | none | neither | once | until | after | when | before | ensure | sure
    | nunca | nada | ningun\w* | tampoco | cuando | hasta
"""
# Courtesies that use the words of trouble, and everything that is only supposed.
HARMLESS = r"""
    (?:if|should you|in case|in the event|whenever|si|en caso|ante cualquier|para cualquier)\b[^.!?;\n,]*
    | (?:(?:no|without|any|other|further|more|sin|ningun|otro|cualquier) ){1,3}(?:problem|issue|error|trouble)\w*
    | no worries | sin inconvenientes?
    | (?:don't|do not) (?:hesitate|worry|forget) | no (?:dudes?|te preocupes|se preocupe|olvides?|hay problema)
    | (?:was|is) not an? (?:problem|issue)
"""
# Beside a claim of success, these are about the trouble that brought the user here.
SYMPATHY = r"""
    (?:sorry|apologi[sz]e|apologies) (?:again )?(?:for|about|to hear|that your?|your?)\b[^.!?;,]*
    | (?:i understand|you(?:'ve)? (?:had|mentioned|reported|experienced))\b[^.!?;,]*
    | (?:the|this|that|your) (?:\w+ )?error | (?:the|this|that|your) (?:failed|declined|rejected)
    | (?:siento|lamento|lamentamos|disculpa|disculpe|disculpas|perdon) (?:mucho )?(?:por|el|la|los|las)\b[^.!?;,]*
"""
GIVING_UP = r"""
    (?:i|we)(?:'m|'re| am| are| was| were)? (?:\w+ )?(?:unable|not able|wasn't able|won't be able)
    | (?:i|we) (?:\w+ )?(?:can't|cannot|can not|couldn't|could not) | (?:i|we) (?:don't|do not) (?:know|understand)
    | (?:i|we) (?:don't|do not) have (?:\w+ )?(?:ability|access|capab\w+|information|tools?|answer|way)
    | (?:that|this|it)(?:'s| is) (?:not (?:possible|something)|beyond|outside) | ^unable to
    | no (?:\w+ ){0,2}(?:puedo|podemos|podre|pude|he podido|soy capaz|es posible) | no (?:lo )?se$
    | no (?:lo )?se (?:como|que) | no (?:tengo|dispongo de) (?:\w+ )?(?:acceso|informacion|capacidad|forma|manera)
    | no (?:te |le )?entiendo
"""
REASON = r"""
    because | since | due to | as (?:it|the|your|this|they|per) | policy | but (?:i|you|we) (?:can|could)(?!') | without
    | unless | until | porque | ya que | debido | puesto que | sin
"""
COURTESY = r"""
    sorry | apolog\w+ | thank\w* | (?:anything|something) else | let me know | try again | have a \w+ day
    | unfortunately
    | siento | lament\w+ | disculp\w+ | perdon\w* | gracias | algo mas | otra cosa | mas tarde
"""
EXAMPLE = r"""
    e\. ?g | i\.e | examples? | for instance | such as | like | format\w* | form of | similar to | sample | pattern
    | placeholder
    | ejemplos? | ej\. | del (?:tipo|estilo) | (?:algo|asi|tal|tales) como | (?<=[,(]) ?como | parecid[oa] | similar
"""
REFERENCE = r"reference | confirmation number | ticket | order | booking | referencia | pedido"
ASSENT = r"""
    yes | yeah | yep | ok | okay | sure | no | thanks | thank | great | perfect | alright | si | vale | gracias
    | de acuerdo | perfecto | claro
"""
