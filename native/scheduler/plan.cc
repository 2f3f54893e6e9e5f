#include "scheduler/plan.h"

#include "scheduler/kv_pages.h"

namespace swimbird {

void Plan::add_row(const Sequence& sequence, int entry, Source source, int32_t index) {
  const auto [time, row, column] = sequence.request->position(entry);
  rows.push_back({source, index, {time, row, column}, kv_index(sequence, entry)});
}

void Plan::add_run(const SequencePtr& sequence, int count, int kv_length, int sampled) {
  const int end_row = static_cast<int>(rows.size()), first_page = static_cast<int>(page_table.size());
  runs.push_back({end_row - count, count, kv_length, first_page});
  page_table.insert(page_table.end(), sequence->held.pages.begin(), sequence->held.pages.end());
  if (sampled == 0) return;
  const int first_output = static_cast<int>(output_rows.size());
  outputs.push_back({sequence, first_output, sampled});
  output_runs.push_back({first_output, sampled, kv_length, first_page});
  for (int row = end_row - sampled; row < end_row; ++row) {
    output_rows.push_back(row);
    output_slots.push_back(sequence->held.slot);
  }
}

}  // namespace swimbird
