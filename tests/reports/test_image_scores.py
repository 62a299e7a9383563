import json

from clgen_bench import load_results, report
from tests.reports.reading import cells, csv_lines, flags, table


def test_a_copier_is_flagged_and_wins_no_score_of_images(add, no_figures):
    for strategy, fid, copies, cas in (("copier", 22, 51, 80), ("introgan", 43, 50, 70), ("mergan", 60, 0, 60)):
        add(strategy, fid=("net-1", fid), per_class={"copies": copies, "cas": cas, "cas_ceiling": 83.4})
    rows = cells(table())
    for title in ("TA-FID[net]", "CAS[net]"):
        assert [label for label, row in rows.items() if row[title].best] == ["introgan"]
    assert (rows["copier"]["Copies (%)"].text, rows["introgan"]["CAS[net]"].text) == ("51.0", "70.0 (real 83.4)")
    assert list(flags(table())) == ["copier"]
    report("runs")
    assert csv_lines()["mergan"]["final_cas_ceiling[net-1]"] == "83.4"
    assert "final_cas" not in load_results("runs")


def test_an_older_run_gets_its_backward_transfer_and_a_newer_one_shows_its_flops(add):
    folder = add()
    record = json.loads(folder.record_file.read_text())
    del record["summary"]["backward_transfer"]
    record["summary"]["train_flops"] = 25 * 10**11
    folder.write_record(record)
    row = cells(table())["introgan"]
    assert (row["BWT"].text, row["Training (TFLOP)"].text) == ("0.00", "2.50")
