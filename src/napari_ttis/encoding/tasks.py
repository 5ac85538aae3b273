"""Descriptions to start from, for the paper's five tasks. The wording is ours, not the paper's."""

TASKS = {
    "lymph-node": """\
Normal: an H&E image of normal lymph node tissue
Normal: benign lymphoid tissue with small lymphocytes and germinal centres
Normal: lymph node with sinus histiocytes and no tumour
Metastasis: an H&E image of metastatic breast carcinoma in a lymph node
Metastasis: nests of large atypical epithelial cells among lymphocytes
Metastasis: metastatic adenocarcinoma replacing lymphoid tissue
""",
    "breast": """\
IDC: an H&E image of invasive ductal carcinoma of the breast
IDC: invasive breast carcinoma of no special type
IDC: cohesive nests and tubules of tumour cells in desmoplastic stroma
ILC: an H&E image of invasive lobular carcinoma of the breast
ILC: small discohesive tumour cells infiltrating in single file
ILC: lobular carcinoma in a targetoid pattern around ducts
""",
    "oesophagus": """\
Adenocarcinoma: an H&E image of esophageal adenocarcinoma
Adenocarcinoma: irregular invasive glands lined by atypical columnar cells
Adenocarcinoma: adenocarcinoma arising in Barrett mucosa
Squamous: an H&E image of esophageal squamous cell carcinoma
Squamous: invasive nests of atypical squamous cells with keratin pearls
Squamous: squamous carcinoma with intercellular bridges
""",
    "kidney": """\
Clear cell: an H&E image of clear cell renal cell carcinoma
Clear cell: nests of cells with clear cytoplasm in a delicate vascular network
Clear cell: conventional renal cell carcinoma
Papillary: an H&E image of papillary renal cell carcinoma
Papillary: papillae with fibrovascular cores and foamy macrophages
Papillary: renal carcinoma with papillary architecture and psammoma bodies
Chromophobe: an H&E image of chromophobe renal cell carcinoma
Chromophobe: large pale cells with prominent cell membranes
Chromophobe: tumour cells with wrinkled nuclei and perinuclear halos
""",
    "lung": """\
LUAD: an H&E image of lung adenocarcinoma
LUAD: lung carcinoma forming glands, with mucin
LUAD: adenocarcinoma with acinar, papillary or lepidic growth
LUSC: an H&E image of lung squamous cell carcinoma
LUSC: lung carcinoma with keratinisation and intercellular bridges
LUSC: solid nests of atypical squamous cells with keratin pearls
""",
}
