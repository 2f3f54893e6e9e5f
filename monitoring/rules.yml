# Prometheus recording rules that give SwimBird's metrics vLLM's names, for dashboards, alerts and autoscalers that
# already use them. Add this file to `rule_files`, or put its `groups` in a PrometheusRule. See docs/vllm.md.
groups:
  - name: swimbird-as-vllm
    rules:
      - {record: 'vllm:num_requests_waiting', expr: swimbird_sequences_waiting}
      - {record: 'vllm:num_requests_running', expr: swimbird_sequences_running}
      - {record: 'vllm:kv_cache_usage_perc', expr: swimbird_kv_cache_usage_ratio}
      - {record: 'vllm:gpu_cache_usage_perc', expr: swimbird_kv_cache_usage_ratio}
      - {record: 'vllm:prompt_tokens_total', expr: swimbird_prompt_tokens_total}
      - {record: 'vllm:generation_tokens_total', expr: swimbird_generation_tokens_total}
      - {record: 'vllm:prefix_cache_queries_total', expr: swimbird_prompt_tokens_total}
      - {record: 'vllm:prefix_cache_hits_total', expr: swimbird_prefix_cache_hit_tokens_total}
      - {record: 'vllm:num_preemptions_total', expr: swimbird_preemptions_total}
      - {record: 'vllm:spec_decode_num_draft_tokens_total', expr: swimbird_draft_tokens_total}
      - {record: 'vllm:spec_decode_num_accepted_tokens_total', expr: swimbird_accepted_draft_tokens_total}
      # vLLM counts a reply that ends in a tool call as stopped.
      - record: vllm:request_success_total
        expr: >-
          sum without (reasoning_mode, finish_reason) (label_replace(
            label_replace(swimbird_choices_total, "finished_reason", "stop", "", ""),
            "finished_reason", "length", "finish_reason", "length"))

      - {record: 'vllm:time_to_first_token_seconds_bucket', expr: swimbird_time_to_first_token_seconds_bucket}
      - {record: 'vllm:time_to_first_token_seconds_sum', expr: swimbird_time_to_first_token_seconds_sum}
      - {record: 'vllm:time_to_first_token_seconds_count', expr: swimbird_time_to_first_token_seconds_count}

      - {record: 'vllm:inter_token_latency_seconds_bucket', expr: swimbird_time_per_output_token_seconds_bucket}
      - {record: 'vllm:inter_token_latency_seconds_sum', expr: swimbird_time_per_output_token_seconds_sum}
      - {record: 'vllm:inter_token_latency_seconds_count', expr: swimbird_time_per_output_token_seconds_count}

      - {record: 'vllm:time_per_output_token_seconds_bucket', expr: swimbird_time_per_output_token_seconds_bucket}
      - {record: 'vllm:time_per_output_token_seconds_sum', expr: swimbird_time_per_output_token_seconds_sum}
      - {record: 'vllm:time_per_output_token_seconds_count', expr: swimbird_time_per_output_token_seconds_count}

      - {record: 'vllm:e2e_request_latency_seconds_bucket', expr: swimbird_request_duration_seconds_bucket}
      - {record: 'vllm:e2e_request_latency_seconds_sum', expr: swimbird_request_duration_seconds_sum}
      - {record: 'vllm:e2e_request_latency_seconds_count', expr: swimbird_request_duration_seconds_count}

      - {record: 'vllm:request_queue_time_seconds_bucket', expr: swimbird_request_queue_time_seconds_bucket}
      - {record: 'vllm:request_queue_time_seconds_sum', expr: swimbird_request_queue_time_seconds_sum}
      - {record: 'vllm:request_queue_time_seconds_count', expr: swimbird_request_queue_time_seconds_count}

      - {record: 'vllm:request_prefill_time_seconds_bucket', expr: swimbird_request_prefill_time_seconds_bucket}
      - {record: 'vllm:request_prefill_time_seconds_sum', expr: swimbird_request_prefill_time_seconds_sum}
      - {record: 'vllm:request_prefill_time_seconds_count', expr: swimbird_request_prefill_time_seconds_count}

      - {record: 'vllm:request_decode_time_seconds_bucket', expr: swimbird_request_decode_time_seconds_bucket}
      - {record: 'vllm:request_decode_time_seconds_sum', expr: swimbird_request_decode_time_seconds_sum}
      - {record: 'vllm:request_decode_time_seconds_count', expr: swimbird_request_decode_time_seconds_count}

      - {record: 'vllm:request_prompt_tokens_bucket', expr: swimbird_request_prompt_tokens_bucket}
      - {record: 'vllm:request_prompt_tokens_sum', expr: swimbird_request_prompt_tokens_sum}
      - {record: 'vllm:request_prompt_tokens_count', expr: swimbird_request_prompt_tokens_count}

      - {record: 'vllm:request_generation_tokens_bucket', expr: swimbird_request_generation_tokens_bucket}
      - {record: 'vllm:request_generation_tokens_sum', expr: swimbird_request_generation_tokens_sum}
      - {record: 'vllm:request_generation_tokens_count', expr: swimbird_request_generation_tokens_count}
