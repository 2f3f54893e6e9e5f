// Shares attention out among the threads.

// A step of a few sequences has too few heads to keep them busy, so each span of keys is a task.
void attend_by_span(const Attention& op, int spans, double work, const Context& context) {
  const HeadShape shape = op.cache.shape;
  const int heads = op.run_count * shape.kv_heads, group = shape.heads / shape.kv_heads;
  const auto block = [&](int head, int thread) {
    return QueryBlock(op, op.runs[head / shape.kv_heads], head % shape.kv_heads, 0,
                      *context.thread_scratch<AttentionScratch>(thread));
  };
  auto* results = reinterpret_cast<SpanResult*>(context.shared);  // [run][KV head][span][query]
  context.pool.for_each(heads * spans, work, [&](int task, int thread) {
    const int span = task / heads, head = task % heads;
    block(head, thread).attend_span(span, results + (head * spans + span) * group);
  });
  context.pool.for_each(heads, 16.0 * heads * spans * group * shape.size,
                        [&](int head, int thread) { block(head, thread).finish(results + head * spans * group); });
}

void attention(const Attention& op, const Context& context) {
  const HeadShape shape = op.cache.shape;
  const int group = shape.heads / shape.kv_heads;
  const std::span first_blocks(reinterpret_cast<int*>(context.shared), op.run_count);
  int head_tasks = 0, spans = 0;
  double work = 0;
  for (int i = 0; i < op.run_count; ++i) {
    first_blocks[i] = head_tasks;
    head_tasks += ceil_div(op.runs[i].rows * group, kQueryBlock);
    spans = std::max(spans, ceil_div(op.runs[i].kv_length, kSpanKeys));
    work += 4.0 * op.runs[i].rows * op.runs[i].kv_length * shape.heads * shape.size;
  }
  const bool one_block_each = op.causal && op.rows == op.run_count && group <= kQueryBlock;
  if (one_block_each && spans > 1 && op.run_count <= most_split_runs(shape, context.pool.threads())) {
    return attend_by_span(op, spans, work, context);
  }
  context.pool.for_each(head_tasks * shape.kv_heads, work, [&](int task, int thread) {
    const int block = head_tasks - 1 - task % head_tasks;  // the longest first
    const auto run = std::upper_bound(first_blocks.begin(), first_blocks.end(), block) - first_blocks.begin() - 1;
    QueryBlock(op, op.runs[run], task / head_tasks, (block - first_blocks[run]) * kQueryBlock,
               *context.thread_scratch<AttentionScratch>(thread))
        .attend();
  });
}
