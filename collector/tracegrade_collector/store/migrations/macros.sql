{#
On a cluster, a table NAME is a Distributed table over replicated tables NAME_local.
Released migrations use these macros, so their output must not change. For other behaviour, add a macro.
#}

{% macro engine(table, family, version_column='') -%}
    {% if cluster -%}
        Replicated{{ family }}('/clickhouse/tables/{shard}/{{ database }}/{{ table }}', '{replica}'
        {{- ', ' ~ version_column if version_column }})
    {%- else -%}
        {{ family }}{{ '(' ~ version_column ~ ')' if version_column }}
    {%- endif %}
{%- endmacro %}

{#
An insert is on disk when it is acknowledged, and compact parts keep that to a few files.
Replicated tables must not drop repeated blocks: they would also drop one that was deleted and is being restored.
#}
{% macro storage_settings(wide_merges=false) -%}
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    min_bytes_for_wide_part = 134217728, old_parts_lifetime = 20, materialize_ttl_recalculate_only = 1
    {{- ', replicated_deduplication_window = 0' if cluster }}
    {{- ', merge_selector_base = 25' if wide_merges and can_widen_merges }}
{%- endmacro %}

{# Rows that replace each other must agree in `shard_by`. #}
{% macro distributed(table, shard_by) -%}
    {% if cluster -%}
        CREATE TABLE IF NOT EXISTS {{ table }} {{ on_cluster }} AS `{{ database }}`.{{ table }}_local
        ENGINE = Distributed({{ cluster }}, '{{ database }}', '{{ table }}_local', cityHash64({{ shard_by }}));
    {%- endif %}
{%- endmacro %}

{#
Adds or changes columns. The local table goes first, so the Distributed one never has a column that a shard lacks.
Indexes, TTLs and settings exist only on the local table: write `ALTER TABLE NAME{{ local }} {{ on_cluster }} ...`.
#}
{% macro alter_columns(table, change) -%}
    ALTER TABLE {{ table }}{{ local }} {{ on_cluster }} {{ change }};
    {% if cluster -%}
        ALTER TABLE {{ table }} {{ on_cluster }} {{ change }};
    {%- endif %}
{%- endmacro %}
