#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/amounts.h"
#include "base/csv.h"
#include "base/escape.h"
#include "base/file.h"
#include "base/http.h"
#include "base/json_stream.h"
#include "base/radix_sort.h"
#include "base/subprocess.h"
#include "base/time_reader.h"

namespace unidle {
namespace {

using Strings = std::vector<std::string>;

std::string Iso(std::string_view text, DateOrder order = DateOrder::kUnknown) {
  const auto time = TimeReader().Parse(text, order);
  return time ? FormatIso(*time) : "refused";
}

TEST(TimeReader, ReadsOneMomentInManySpellings) {
  for (const char* text :
       {"2026-01-05T14:30:00", "2026-01-05 14:30", "2026/01/05 14:30:00.000", "2026-01-05T16:30:00+02:00",
        "2026-01-05 09:30:00 -0500", "Mon Jan  5 14:30:00 2026", "5 January 2026 2:30 PM", "05.01.2026 14:30",
        "1767623400", "1767623400000", "1767623400000000000"}) {
    EXPECT_EQ(Iso(text), "2026-01-05T14:30:00Z") << text;
  }
}

TEST(TimeReader, RefusesWhatItWouldHaveToGuess) {
  for (const char* text : {"01/05/2026 14:30", "2026-02-30", "2026-01-05 25:00", "2026-01-05 14:30 CEST", "14:30:00",
                           "5835000000", "soon", ""}) {
    EXPECT_EQ(Iso(text), "refused") << text;
  }
  EXPECT_EQ(Iso("01/05/2026", DateOrder::kDayFirst), "2026-05-01T00:00:00Z");
  EXPECT_EQ(Iso("01/05/2026", DateOrder::kMonthFirst), "2026-01-05T00:00:00Z");
}

TEST(TimeReader, FollowsClockChanges) {
  TimeReader times = TimeReader::InZone("America/New_York").value();
  EXPECT_EQ(FormatIso(times.Parse("2025-07-01T12:00:00").value()), "2025-07-01T16:00:00Z");
  const Time repeated = times.Parse("2025-11-02T01:30:00").value();
  EXPECT_EQ(FormatIso(repeated), "2025-11-02T05:30:00Z");
  EXPECT_EQ(FormatIso(times.LaterReading(repeated)), "2025-11-02T06:30:00Z");
  EXPECT_EQ(FormatIso(times.Parse("2025-12-01T12:00:00").value()), "2025-12-01T17:00:00Z");
  EXPECT_FALSE(TimeReader::InZone("Mars/Olympus"));
}

TEST(ParseDuration, ReadsUnitsAndClockForms) {
  const std::vector<std::pair<const char*, double>> cases = {
      {"90s", 90},        {"1h30m", 5400},      {"1.5 hours", 5400},       {"2-01:00:00", 176400}, {"2-12", 216000},
      {"01:02:03", 3723}, {"02:03.500", 123.5}, {"1 day, 2:00:00", 93600}, {"100:00:00", 360000}};
  for (const auto& [text, want] : cases) {
    EXPECT_EQ(Seconds(ParseDuration(text).value()), want) << text;
  }
  for (const char* text : {"", "90", "-5m", "1:99", "3 fortnights", "1e99d", "1::2"}) {
    EXPECT_FALSE(ParseDuration(text)) << text;
  }
}

TEST(Escape, KeepsTextAsText) {
  EXPECT_EQ(ForHtml("<a b='c'>&\""), "&#60;a b=&#39;c&#39;&#62;&#38;&#34;");
  EXPECT_EQ(ForCsv("=1+1"), "'=1+1");
  EXPECT_EQ(ForCsv(" @x,\"y\""), "\"' @x,\"\"y\"\"\"");
  EXPECT_EQ(ForTerminal("a\x1b[2Jb\n\xC2\x9B"), "a?[2Jb??");
  EXPECT_EQ(ForUrl("a b&c"), "a%20b%26c");
  EXPECT_EQ(ForLabel("a\"b\\\n"), "\"a\\\"b\\\\?\"");
  EXPECT_EQ(RepairUtf8("zo\xEB \x80 zoë"), "zoë € zoë");
  EXPECT_EQ(Shorten("ëëëëëëë", 5), "ëë...");
  EXPECT_EQ(DisplayUrl("https://me:secret@host:9/x?token=1"), "https://host:9/x");
}

TEST(Escape, ShellGivesBackTheSameWord) {
  for (const std::string text : {"plain", "a b", "it's", "$(echo no)", "`x`;*", ""}) {
    EXPECT_EQ(CaptureText({.arguments = {"sh", "-c", "printf %s " + ForShell(text)}}).value(), text);
  }
}

TEST(Subprocess, NamesWhatWentWrong) {
  EXPECT_EQ(Capture({.arguments = {"sh", "-c", "echo no >&2; exit 3"}}).error().message, "sh failed: no");
  EXPECT_EQ(Capture({.arguments = {"no-such-program"}}).error().message,
            "cannot run no-such-program: it is not on PATH");
  EXPECT_EQ(Capture({.arguments = {"/no/such"}}).error().message, "cannot run /no/such: No such file or directory");
  EXPECT_TRUE(Capture({.arguments = {"sleep", "30"}, .timeout = Duration{20}}).error().message.contains("no answer"));
}

TEST(Amounts, RoundWithoutMisleading) {
  EXPECT_EQ(FormatAmount(1234567.8), "1,234,568");
  EXPECT_EQ(FormatAmount(0.0294), "0.029");
  EXPECT_EQ(FormatPercent(0.9971), "99.7%");
  EXPECT_EQ(FormatPercent(0.0001), "<0.1%");
  EXPECT_EQ(FormatMoney(1200, "EUR"), "1,200 EUR");
}

TEST(SplitCsv, UndoesQuotes) {
  Strings cells;
  ASSERT_TRUE(SplitCsv(R"(a, "b,""c""" ,,="007",d"e)", ',', cells));
  EXPECT_EQ(cells, (Strings{"a", "b,\"c\"", "", "007", "d\"e"}));
  EXPECT_FALSE(SplitCsv("a,\"open", ',', cells));
}

Strings Pieces(std::string text) {
  Input input = Input::FromBytes(std::move(text), "t").value();
  Strings pieces;
  const Status status = SplitJson(input, {"jobs"}, [&](const JsonPiece& piece) {
    pieces.push_back(std::string(piece.list) + "@" + std::to_string(piece.line) + std::string(piece.text));
    return Status();
  });
  if (!status) {
    pieces.push_back(status.error().message);
  }
  return pieces;
}

TEST(SplitJson, GivesItemsThenTheObjectAroundThem) {
  EXPECT_EQ(Pieces("{\"jobs\":[{\"a\":\"}\\\"\"},\n{\"b\":[{}]}],\"errors\":[{}]}"),
            (Strings{R"(jobs@1{"a":"}\""})", R"(jobs@2{"b":[{}]})", R"(@1{"jobs":[],"errors":[{}]})"}));
  EXPECT_EQ(Pieces("{\"a\":\"cut\n{\"b\":2}\n"), (Strings{"@1{\"a\":\"cut\n", "@2{\"b\":2}"}));
  EXPECT_EQ(Pieces("{\"jobs\":[{\"a\":1},\n{\"b\"").back(), "t:2: the JSON is cut short");
  EXPECT_EQ(Pieces(std::string(100, '[')).back(), "t:1: nested deeper than the limit of 64");
}

TEST(Input, GivesLinesAcrossBufferEdges) {
  std::string text;
  for (std::size_t length = 0; length < 1200; ++length) {
    text += std::string(length, 'x') + "\r\n";
  }
  Input input = Input::FromBytes(text + "end", "t").value();
  for (std::size_t length = 0; length < 1200; ++length) {
    ASSERT_EQ(input.NextLine(), std::string(length, 'x'));
  }
  EXPECT_EQ(input.NextLine(), "end");
  EXPECT_TRUE(input.line_unterminated());
  EXPECT_EQ(input.NextLine(), std::nullopt);
}

TEST(RadixSort, MatchesAStableSort) {
  std::mt19937_64 random(1);
  std::vector<std::pair<std::uint64_t, int>> items(5000);
  for (int i = 0; i < 5000; ++i) {
    items[static_cast<std::size_t>(i)] = {random() >> (i % 64), i};
  }
  auto want = items;
  std::ranges::sort(want);
  RadixSort(items, [](const auto& item) { return item.first; });
  EXPECT_EQ(items, want);
}

TEST(File, AShortReadIsNotBlamedOnTheSystem) {
  const Result<File> file = File::Temporary();
  ASSERT_TRUE(file && file->Write("abc"));
  std::string text(3, ' ');
  EXPECT_TRUE(file->ReadAt(0, text));
  const Status past_the_end = file->ReadAt(1, text);
  ASSERT_FALSE(past_the_end);
  EXPECT_EQ(past_the_end.error().message, "a file is shorter than expected");
}

}  // namespace
}  // namespace unidle
