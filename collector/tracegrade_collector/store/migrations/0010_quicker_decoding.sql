-- The same rows as before, from a view that takes less time to plan, which the engine does anew for every insert.
-- For `s.name` it lists every part of the large type of `s`. For `tupleElement(s, 'name')` it does not.
{% macro part(value, path) -%}
    {% for _ in path.split('.') %}tupleElement({% endfor %}{{ value }}
    {%- for name in path.split('.') %}, '{{ name }}'){% endfor %}
{%- endmacro %}
{% macro span(path) %}{{ part('s', path) }}{% endmacro %}
{% macro nanoseconds(value) %}toInt64(least({{ value }}, 9223372036854775807)){% endmacro %}
-- Attribute values must be spelled as `attribute_text` spells them.
{% macro attribute_map(pairs) -%}
    mapFromArrays({{ part(pairs, 'k') }}, arrayMap(v -> assumeNotNull(coalesce({{ part('v', 's') }},
        toString({{ part('v', 'i') }}), toString({{ part('v', 'd') }}), toString({{ part('v', 'b') }}),
        if(empty({{ part('v', 'a.v') }}), '', concat('[', arrayStringConcat(arrayMap(e -> coalesce(
            if({{ part('e', 's') }} IS NULL, NULL, toJSONString({{ part('e', 's') }})), toString({{ part('e', 'i') }}),
            toString({{ part('e', 'b') }}), toJSONString({{ part('e', 'd') }}), 'null'
        ), {{ part('v', 'a.v') }}), ','), ']')))), {{ part(pairs, 'v') }}))
{%- endmacro %}

-- There is a subquery for each level, because with one ARRAY JOIN after another, older servers copy a scope into each
-- of its spans. Events and links share one `attribute_map`, the costliest part to plan.
ALTER TABLE span_inbox_decode {{ on_cluster }} MODIFY QUERY
    WITH {{ nanoseconds(span('t0')) }} AS started, length({{ span('events') }}) AS event_count,
        arrayMap(pairs -> {{ attribute_map('pairs') }},
            arrayConcat({{ span('events.attributes') }}, {{ span('links.attributes') }})) AS of_events_and_links
    SELECT fromUnixTimestamp64Nano(started, 'UTC') AS Timestamp,
        lower(hex({{ span('trace') }})) AS TraceId, lower(hex({{ span('id') }})) AS SpanId,
        lower(hex({{ span('parent') }})) AS ParentSpanId,
        {{ span('state') }} AS TraceState, {{ span('name') }} AS SpanName,
        transform({{ span('kind') }}, [1, 2, 3, 4, 5], ['Internal', 'Server', 'Client', 'Producer', 'Consumer'],
            'Unspecified') AS SpanKind,
        ResourceAttributes['service.name'] AS ServiceName, ResourceAttributes,
        ScopeName, ScopeVersion,
        {{ attribute_map(span('attributes')) }} AS SpanAttributes,
        toUInt64(greatest({{ nanoseconds(span('t1')) }} - started, 0)) AS Duration,
        transform({{ span('status.code') }}, [1, 2], ['Ok', 'Error'], 'Unset') AS StatusCode,
        {{ span('status.message') }} AS StatusMessage,
        arrayMap(t -> fromUnixTimestamp64Nano({{ nanoseconds('t') }}, 'UTC'), {{ span('events.t') }})
            AS `Events.Timestamp`,
        {{ span('events.name') }} AS `Events.Name`,
        arraySlice(of_events_and_links, 1, event_count) AS `Events.Attributes`,
        arrayMap(x -> lower(hex(x)), {{ span('links.trace') }}) AS `Links.TraceId`,
        arrayMap(x -> lower(hex(x)), {{ span('links.id') }}) AS `Links.SpanId`,
        {{ span('links.state') }} AS `Links.TraceState`,
        arraySlice(of_events_and_links, event_count + 1) AS `Links.Attributes`,
        bitAnd({{ span('flags') }}, 768) = 768 AS RemoteParent,
        fromUnixTimestamp64Milli(at, 'UTC') AS ArrivedAt,
        toUInt32(intDiv(started, 10000000000)) AS Slot
    FROM (
        SELECT at, ResourceAttributes, {{ part('c', 'scope.name') }} AS ScopeName,
            {{ part('c', 'scope.version') }} AS ScopeVersion, arrayJoin({{ part('c', 'spans') }}) AS s
        FROM (
            SELECT at, {{ attribute_map(part('r', 'resource.attributes')) }} AS ResourceAttributes,
                arrayJoin({{ part('r', 'scopes') }}) AS c
            FROM (SELECT at, arrayJoin(resources) AS r FROM `{{ database }}`.span_inbox)
        )
    );
